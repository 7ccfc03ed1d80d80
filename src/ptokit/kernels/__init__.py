"""Tile kernels."""
