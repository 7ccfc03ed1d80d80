"""The routes for a CPU. The simulator runs the same ones when it is given no target."""
