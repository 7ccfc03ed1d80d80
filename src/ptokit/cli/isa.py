"""`ptokit isa`: the instruction reference in a terminal."""

from typing import Annotated

import rich
import typer


def isa(name: Annotated[str | None, typer.Argument(help="An instruction, such as THISTOGRAM.")] = None) -> None:
    """Show an instruction's meaning, types, constraints and example, or list them all."""
    from ptokit.reference.terminal import describe

    rich.print(describe(name))
