"""The public operators: argument handling and the route planner."""
