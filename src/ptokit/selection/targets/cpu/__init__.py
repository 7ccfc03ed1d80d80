"""The routes for a CPU. The simulator runs these too, when it has no target."""
