"""For each kind of machine: its sizes, its planner, its routes, and the few kernels that only it needs."""
