"""The places where native code can stop. It reports a number and some integers, which the host puts in words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ptokit import ir
from ptokit.dtypes import U64, wrap
from ptokit.errors import KernelError, Location

MISSED_BARRIER = ir.Condition(
    ir.TRUE, "a core finished without reaching this SYNCALL; make every core call it equally often"
)


class FaultSite(NamedTuple):
    condition: ir.Condition
    location: Location | None


class FaultSites(list[FaultSite]):
    """Numbered from 1, since 0 reports success.

    Source lines are no part of the cache's key, so a back end finds the sites again from the program as it is now.
    """

    def add(self, condition: ir.Condition, location: Location | None) -> int:
        self.append(FaultSite(condition, location))
        return len(self)

    def error(self, number: int, words: Sequence[int]) -> KernelError:
        """`words` are the condition's values, each read as an int64."""
        condition, location = self[number - 1]
        pairs = zip(words, condition.values, strict=False)
        shown = [wrap(word, U64) if value.dtype.kind == "u" else word for word, value in pairs]
        return KernelError(condition.message.format(*shown), location)
