"""The operators' kernels for the Ascend chips. They keep to the instructions, types and buffers of a5 and a2a3."""
