"""Signals in memory, and what a core that has waited for one may rely on.

The simulator runs one schedule of many. So a waiter learns only what it would learn in all of them: a sender that has
run ahead here lends it no knowledge of its later work.
"""

from __future__ import annotations

import heapq
import itertools
import operator
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ptokit import ir
from ptokit.backends.sim.pipes import ISSUE, Knowledge, pooled
from ptokit.backends.sim.sites import PIPE_NUMBERS
from ptokit.backends.sim.tensors import ViewData
from ptokit.backends.sim.waiting import Blocked

if TYPE_CHECKING:
    from ptokit.backends.sim.core import Core

_Cmp = ir.WaitCmp
_COMPARISONS = {cmp: getattr(operator, cmp.name.lower()) for cmp in _Cmp}
_UNKNOWN = (0,) * (ISSUE + 1)


class Notice(NamedTuple):
    """One TNOTIFY. `number` is how an observer knows it."""

    sender: int
    token: Knowledge
    number: int
    added: int | None  # None if it set the signal.
    after: int

    @property
    def time(self) -> int:
        return self.token[self.sender][ISSUE]


class _Unheard:
    """The notices of one element that one core may not know of, by sender. The others leave it at `value`."""

    def __init__(self, value: int) -> None:
        self.value, self.read = value, 0
        self.queues: dict[int, deque[Notice]] = defaultdict(deque)
        self.irregular = 0  # How many of them do not count upward.

    def catch_up(self, notices: Sequence[Notice], core: Core) -> None:
        for notice in notices[self.read :]:
            self.queues[notice.sender].append(notice)
            self.irregular += not _counts_up(notice)
        self.read, heard = len(notices), []
        foreign, floor = core.pipes.foreign[PIPE_NUMBERS[ir.Pipe.S]], core.timeline.floor
        for sender, queue in self.queues.items():
            known = core.timeline.now if sender == core.number else max(floor, foreign.get(sender, _UNKNOWN)[ISSUE])
            while queue and queue[0].time <= known:
                heard.append(queue.popleft())
        for notice in sorted(heard, key=_time):
            self.value = notice.after if notice.added is None else self.value + notice.added
            self.irregular -= not _counts_up(notice)

    def needed(self, value: int, cmp: ir.WaitCmp) -> tuple[Knowledge, list[Notice]]:
        """What is certain once the comparison holds, and notices that are enough to make it hold."""
        if _COMPARISONS[cmp](self.value, value):
            return {}, []
        if self.irregular or cmp in (_Cmp.LT, _Cmp.LE):
            return self._in_turn(value, cmp)
        missing = 1 if cmp is _Cmp.NE else value - self.value + (cmp is _Cmp.GT)
        early = [list(_until(missing, queue)) for queue in self.queues.values()]
        rounds = [notice for notices in itertools.zip_longest(*early) for notice in notices if notice]
        return _certain(rounds, missing), list(_until(missing, rounds))

    def _in_turn(self, value: int, cmp: ir.WaitCmp) -> tuple[Knowledge, list[Notice]]:
        """Take them as they came, until the comparison first holds. A Set hides those before it."""
        present, taken = self.value, list[Notice]()
        for notice in heapq.merge(*self.queues.values(), key=_time):
            if notice.added is None:
                present, taken = notice.after, [notice]
            else:
                present += notice.added
                taken.append(notice)
            if _COMPARISONS[cmp](present, value):
                break
        return pooled(notice.token for notice in taken), taken


def _time(notice: Notice) -> int:
    return notice.time


def _counts_up(notice: Notice) -> bool:
    return notice.added is not None and notice.added >= 0


def _until(total: int, notices: Iterable[Notice]) -> Iterator[Notice]:
    """The first few, which add up to `total`."""
    for notice in notices:
        yield notice
        total -= notice.added or 0
        if total <= 0:
            return


def _certain(notices: Sequence[Notice], total: int) -> Knowledge:
    """What any of them that add up to `total` know together. For each stamp, the least informed may come first."""
    if not notices:
        return {}
    cores = list({core for notice in notices for core in notice.token})
    stamps = np.array([[notice.token.get(core, _UNKNOWN) for core in cores] for notice in notices])
    order = stamps.argsort(axis=0)
    sums = np.array([notice.added for notice in notices])[order].cumsum(axis=0)
    last = np.minimum((sums < total).sum(axis=0, keepdims=True), len(notices) - 1)
    (known,) = np.take_along_axis(np.take_along_axis(stamps, order, 0), last, 0).tolist()
    return dict(zip(cores, map(tuple, known), strict=True))


class _History:
    """Of one element, since it was last written in any other way than by TNOTIFY."""

    def __init__(self, start: int) -> None:
        self.start = self.value = start
        self.notices: list[Notice] = []
        self.unheard: dict[int, _Unheard] = {}


class Notifications:
    def __init__(self) -> None:
        self._histories: dict[int, _History] = {}

    def _history(self, address: int, value: int) -> _History:
        if address not in self._histories or self._histories[address].value != value:
            self._histories[address] = _History(value)
        return self._histories[address]

    def add(self, signal: ViewData, before: int, notice: Notice) -> None:
        history = self._history(signal.address, before)
        history.notices.append(notice)
        history.value = notice.after

    def heard(self, core: Core, signal: ViewData, value: int, cmp: ir.WaitCmp) -> tuple[Knowledge, list[Notice]]:
        """What a core learns from seeing that the comparison holds, and the notices that it waited for."""
        tokens, awaited = [], []
        for address, present in signal.elements():
            history = self._history(address, present)
            unheard = history.unheard.setdefault(core.number, _Unheard(history.start))
            unheard.catch_up(history.notices, core)
            token, notices = unheard.needed(value, cmp)
            tokens.append(token)
            awaited += notices
        return pooled(tokens), awaited


class AtSignal(Blocked):
    """A core in TWAIT."""

    def __init__(self, statement: ir.Statement, signal: ViewData, value: int, cmp: ir.WaitCmp) -> None:
        self.statement, self._signal, self._value, self._cmp = statement, signal, value, cmp

    def holds(self) -> bool:
        return bool(_COMPARISONS[self._cmp](self._signal.unchecked(), self._value).all())

    def ready(self) -> bool:
        return self.holds()

    def describe(self, ended: Sequence[bool]) -> str:
        values = self._signal.unchecked().ravel()
        at = int(np.argmin(_COMPARISONS[self._cmp](values, self._value)))
        which = f"element {at} of its signal" if values.size > 1 else "its signal"
        has_passed = self._cmp is _Cmp.EQ and values[at] > self._value
        mend = "wait with WaitCmp.GE, since a sender can run ahead" if has_passed else "no TNOTIFY is left to change it"
        return (
            f"waits for {which} in {self._signal.owner.name} to be {self._cmp.name} {self._value}, but it is "
            f"{values[at]}; {mend}"
        )


class Polling(AtSignal):
    """A core in a TTEST that would give False. It lets the others run first, and gives False once none can."""

    has_given_up = False

    def ready(self) -> bool:
        return self.has_given_up or self.holds()

    def give_up(self) -> bool:
        self.has_given_up = True
        return True
