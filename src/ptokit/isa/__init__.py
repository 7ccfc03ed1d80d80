"""The instruction set. Each instruction is declared once, in the file of its family.

`INSTRUCTIONS` is built on first use, since an operator whose code is in the cache needs no declarations.
"""

from typing import TYPE_CHECKING, Any

__all__ = ["INSTRUCTIONS"]

if TYPE_CHECKING:
    from ptokit.isa.catalogue import INSTRUCTIONS
else:

    def __getattr__(name: str) -> Any:
        if name != "INSTRUCTIONS":
            raise AttributeError(f"module 'ptokit.isa' has no attribute {name!r}")
        from ptokit.isa.catalogue import INSTRUCTIONS

        return INSTRUCTIONS
