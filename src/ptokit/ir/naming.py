"""Kinds of name, by which an export tells an author's from the compiler's own."""


class Authored(str):
    """The name that a tile has in its kernel's source."""


class Placeholder(str):
    """The name of a variable that its author has not named yet."""
