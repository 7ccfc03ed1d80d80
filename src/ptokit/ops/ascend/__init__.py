"""The operators' routes for the Ascend chips."""
