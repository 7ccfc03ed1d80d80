"""The operators and quantiles on a GPU."""
