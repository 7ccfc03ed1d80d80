"""Exact selection on arrays that are read a chunk at a time: Dask arrays, and files."""
