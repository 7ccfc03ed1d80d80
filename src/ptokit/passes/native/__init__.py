"""From instructions to fused loops over one block of memory, for the CPU and CUDA back ends."""
