"""Notice a `while` loop that has come back to an earlier state, long before the step limit would."""

from __future__ import annotations

from typing import Any

from ptokit import ir
from ptokit.backends.sim.tiles import TileData
from ptokit.errors import KernelError

_FIRST_LOOK = 64


class Repetition:
    """Compares rounds 64, 128, 256 and so on, so a variable that only alternates hides nothing."""

    def __init__(self, loop: ir.Loop, core: str) -> None:
        self._loop, self._core = loop, core
        self._round, self._next_look, self._state = 0, _FIRST_LOOK, ""

    def next_round(self) -> bool:
        """False if it is time to compare."""
        self._round += 1
        return self._round < self._next_look

    def compare(self, variables: dict[str, Any]) -> bool:
        """`variables` are the generated function's own, among which the kernel's begin with n."""
        values = (value for name, value in variables.items() if name[0] == "n")
        state = repr([(value.rows, value.cols) if isinstance(value, TileData) else value for value in values])
        if state == self._state:
            raise KernelError(
                f"this loop never ends on {self._core}: its variables are the same in round {self._round} as in "
                f"round {self._round // 2}; change what its condition reads. Cores take turns between SYNCALLs here, "
                "so one that polls for another's write must use pto.SYNCALL() instead",
                self._loop.location,
            )
        self._next_look, self._state = 2 * self._round, state
        return True
