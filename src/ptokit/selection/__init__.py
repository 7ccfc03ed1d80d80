"""Exact selection: the order contract, rows, an algorithm to a file, and in `targets` what each machine adds."""
