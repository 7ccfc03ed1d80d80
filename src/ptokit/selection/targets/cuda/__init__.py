"""The routes for an NVIDIA GPU. Their kernels decide whatever depends on the data, so the host never waits."""
