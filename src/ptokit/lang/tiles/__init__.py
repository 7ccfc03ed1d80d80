"""Tiles as values: operators, methods and subscripts that stand for instructions on new tiles."""
