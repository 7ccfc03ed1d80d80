"""Arithmetic on single elements, which the instructions are built from: in NumPy, and apart from that in the IR."""
