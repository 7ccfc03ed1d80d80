"""Users' text on a terminal."""

import sys

from rich.console import Console


def printable(text: str) -> str:
    """With line breaks and control characters escaped, so that a file's name cannot steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def complain(message: str) -> None:
    """One line on standard error."""
    print(f"ptokit: {printable(message)}", file=sys.stderr)


def console() -> Console:
    """Standard output, where brackets and colons are only text."""
    return Console(markup=False, emoji=False, highlight=False)
