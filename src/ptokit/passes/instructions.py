"""Write an instruction from within a pass."""

from typing import Any

from ptokit import ir
from ptokit.errors import Location
from ptokit.isa import INSTRUCTIONS
from ptokit.isa.binding import bind


def call(name: str, location: Location | None, *operands: Any, **options: Any) -> ir.Call:
    return ir.Call(*bind(INSTRUCTIONS[name], operands, options, None), location=location)
