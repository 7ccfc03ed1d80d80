"""The routes for the Ascend chips."""
