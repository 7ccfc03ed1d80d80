"""The operators' kernels for a CPU, whose tiles are as large as its caches."""
