"""Selection on the Ascend chips: their sorting instructions, the kernels that only they need, and their planner."""
