"""Kernels for many small cores. Whatever depends on the data is decided in them, so the host never has to wait."""
