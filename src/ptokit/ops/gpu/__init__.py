"""The routes for an NVIDIA GPU, and the way from a caller's arrays to them."""
