"""The flags between cores: counters that carry the setter's clock to the core that takes them."""

from __future__ import annotations

import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ptokit import ir
from ptokit.backends.sim.pipes import ISSUE, Knowledge, pooled
from ptokit.backends.sim.sites import PIPE_NUMBERS, captioned
from ptokit.backends.sim.waiting import Blocked, Blocking
from ptokit.errors import KernelError
from ptokit.isa.targets import CORE_FLAG_IDS

if TYPE_CHECKING:
    from ptokit.backends.sim.core import Core
    from ptokit.backends.sim.machine import Machine

BOTH = (0, 1)
MOST_ON_A2A3 = 15
_ONE_VECTOR = {ir.Peers.Vector0: (0,), ir.Peers.Vector1: (1,)}


class _Counter(NamedTuple):
    """A cube core counts each flag apart for its two vector cores. `sender` is the partner that this one is for."""

    owner: int
    flag: int
    sender: int


class _Signal(NamedTuple):
    token: Knowledge
    numbers: tuple[int, ...]  # The sets that it stands for, as an observer knows them.
    statement: ir.Statement
    setter: int


class _Awaiting(Blocked):
    def __init__(
        self, signals: Signals, statement: ir.Statement, counters: list[_Counter], purpose: Callable[[], str] | None
    ) -> None:
        self.statement, self._signals, self._counters, self._purpose = statement, signals, counters, purpose

    def ready(self) -> bool:
        return all(map(self._signals.raised.__contains__, self._counters))

    def describe(self, ended: Sequence[bool]) -> str:
        signals, (owner, flag, _) = self._signals, self._counters[0]
        name, absent = signals.layout.name, signals.absent_from_gathering(owner, flag)
        senders = absent[:1] or [counter.sender for counter in self._counters if counter not in signals.raised]
        sources = " and ".join(name(sender) + ", which has ended" * ended[sender] for sender in senders)
        sources += f" (and from {len(absent) - 1} more)" * (len(absent) > 1)
        if self._purpose:
            return f"waits for flag {flag} from {sources}, {self._purpose()}"
        return (
            f"waits for flag {flag} from {sources}; each wait_core_flag needs one set_core_flag from each of its peers"
        )


class Signals:
    """Every flag between the cores of a run. `raised` has the counters that are above 0."""

    def __init__(self, machine: Machine) -> None:
        self.layout, self._timeline = machine.layout, machine.timeline
        self._target, self._observer = machine.settings.target, machine.settings.observer
        self.raised: dict[_Counter, deque[_Signal]] = {}
        # When each of a counter's last few signals was taken, to tell whether a setter could be too far ahead.
        self._taken: dict[_Counter, deque[int]] = defaultdict(lambda: deque(maxlen=MOST_ON_A2A3))
        # The sets of a flag that rises only once each of some cores has set it, by those cores' first, kind and id.
        self._gathering: dict[tuple[int, ir.Peers, int], tuple[Collection[int], dict[int, deque[_Signal]]]] = {}
        self._numbers = itertools.count()

    def set(self, core: Core, statement: ir.SetCoreFlag, flag: int) -> None:
        vectors = self._checked(core, statement, flag)
        if statement.peers in (ir.Peers.BothVectors, ir.Peers.SameKind):
            self._gather(core, statement, flag)
        else:
            self.send(core, statement, statement.pipe, flag, vectors)

    def wait(self, core: Core, statement: ir.WaitCoreFlag, flag: int) -> Blocking:
        pipe = ir.Pipe.S if self._target == "a2a3" else statement.pipe
        return self.take(core, statement, pipe, flag, self._checked(core, statement, flag))

    def _checked(self, core: Core, statement: ir.CoreFlag, flag: int) -> tuple[int, ...]:
        """The vector cores that a cube core means."""
        peers, fault = statement.peers, None
        if not 0 <= flag < CORE_FLAG_IDS:
            fault = f"flag {flag} is out of range: the flags between cores are 0 to {CORE_FLAG_IDS - 1}"
        elif peers in _ONE_VECTOR and core.kind is not ir.CoreKind.Cube:
            fault = f"only a cube core can name {peers.name}; a vector core's partner is its cube core, Peers.Partners"
        elif peers in _ONE_VECTOR and self._target == "a2a3":
            fault = f"a2a3 has no flag for {peers.name} alone; use Peers.Partners, and have both vector cores take part"
        elif peers is ir.Peers.BothVectors and core.kind is ir.CoreKind.Cube:
            fault = "Peers.BothVectors joins two vector cores; a cube core reaches them with Peers.Partners"
        elif isinstance(statement, ir.SetCoreFlag) and peers is not ir.Peers.SameKind and not self.layout.mixed:
            fault = "deadlock: this flag is for a core's partners, but the kernel runs on only one kind of core"
        if fault:
            raise KernelError(fault, statement.location)
        return _ONE_VECTOR.get(peers, BOTH)

    def _partners(self, number: int, vectors: Sequence[int]) -> list[int]:
        if not self.layout.mixed:
            return [number]
        place = number % self.layout.group_size
        return [number - place] if place else [number + 1 + vector for vector in vectors]

    def _signal(self, core: Core, statement: ir.Statement, pipe: ir.Pipe) -> _Signal:
        number = next(self._numbers)
        if self._observer:
            self._observer.signal(core.number, statement, pipe, number)
        return _Signal(core.pipes.release(pipe, self._timeline.advance()), (number,), statement, core.number)

    def send(self, core: Core, statement: ir.Statement, pipe: ir.Pipe, flag: int, vectors: Sequence[int]) -> None:
        """Add 1 to the flag of the core's partners: its cube core, or these of its vector cores."""
        signal = self._signal(core, statement, pipe)
        for partner in self._partners(core.number, vectors):
            counter = _Counter(partner, flag, core.number)
            self.raised.setdefault(counter, deque()).append(signal)
            if self._target == "a2a3" and self._timeline.checks:
                self._check_room(core, counter, statement, pipe)

    def _check_room(self, core: Core, counter: _Counter, statement: ir.Statement, pipe: ir.Pipe) -> None:
        """On a chip, the waits that the setter does not know of may not have happened yet."""
        theirs = core.pipes.foreign[PIPE_NUMBERS[pipe]].get(counter.owner)
        known, taken = max(self._timeline.floor, theirs[ISSUE] if theirs else 0), self._taken[counter]
        while taken and taken[0] <= known:
            taken.popleft()
        if len(self.raised[counter]) + len(taken) > MOST_ON_A2A3:
            raise KernelError(
                f"flag {counter.flag} of {self.layout.name(counter.owner)} can pass {MOST_ON_A2A3}, the most that a2a3 "
                f"counts, since nothing holds {core.name} back until that core has taken the earlier sets; wait for "
                "a flag in return, or give the FIFO fewer slots",
                statement.location,
            )

    def take(
        self,
        core: Core,
        statement: ir.Statement,
        pipe: ir.Pipe,
        flag: int,
        vectors: Sequence[int],
        purpose: Callable[[], str] | None = None,
    ) -> Blocking:
        """Hold the pipe until each partner has set the flag. `purpose` ends the sentence in a deadlock's report."""
        counters = [_Counter(core.number, flag, partner) for partner in self._partners(core.number, vectors)]
        if not (awaiting := _Awaiting(self, statement, counters, purpose)).ready():
            yield awaiting
        signals = [self.raised[counter].popleft() for counter in counters]
        for counter in counters:
            self._taken[counter].append(self._timeline.advance())
            if not self.raised[counter]:
                del self.raised[counter]
        core.pipes.acquire(pipe, pooled(signal.token for signal in signals))
        if self._observer:
            numbers = list(dict.fromkeys(number for signal in signals for number in signal.numbers))
            self._observer.signalled(core.number, statement, pipe, flag, numbers)

    def _gather(self, core: Core, statement: ir.SetCoreFlag, flag: int) -> None:
        layout = self.layout
        if statement.peers is ir.Peers.BothVectors:
            first = core.number - core.subcore
        else:
            first = core.device * layout.count * layout.group_size + (layout.mixed and core.kind is ir.CoreKind.Vector)
            core.machine.check_resident(statement, layout.count, "this flag")
        key = first, statement.peers, flag
        if key not in self._gathering:
            pair = statement.peers is ir.Peers.BothVectors
            self._gathering[key] = (first, first + 1) if pair else layout.members(core.device, core.kind), {}
        members, arrived = self._gathering[key]
        arrived.setdefault(core.number, deque()).append(self._signal(core, statement, statement.pipe))
        if len(arrived) < len(members):
            return
        signals = [arrived[member].popleft() for member in members]
        numbers = tuple(signal.numbers[0] for signal in signals)
        joint = _Signal(pooled(signal.token for signal in signals), numbers, statement, core.number)
        for member in members:
            if not arrived[member]:
                del arrived[member]
            for partner in self._partners(member, BOTH):
                self.raised.setdefault(_Counter(member, flag, partner), deque()).append(joint)

    def absent_from_gathering(self, owner: int, flag: int) -> list[int]:
        """The cores that have yet to set a flag which this one has set for several."""
        for (_, _, gathered), (members, arrived) in self._gathering.items():
            if gathered == flag and owner in arrived:
                return [member for member in members if member not in arrived]
        return []

    def check_free(self, flags: Collection[int], barrier: ir.SyncAll) -> None:
        for counter, signals in self.raised.items():
            if counter.flag in flags:
                raise KernelError(
                    f"this SYNCALL uses flag {counter.flag} between cores, which is still set on "
                    f"{self.layout.name(counter.owner)}, so it would take that set for its own; keep to ids 0 to 10",
                    barrier.location,
                    captioned("It was set here:", signals[0].statement),
                )

    def finish(self) -> None:
        name = self.layout.name
        for counter, signals in self.raised.items():
            times = f" {len(signals)} times" * (len(signals) > 1)
            raise KernelError(
                f"flag {counter.flag} from {name(signals[0].setter)} is left set{times} on {name(counter.owner)} when "
                "the kernel ends, so the next kernel's wait would pass too soon; give each set one wait, and each "
                "TPUSH one TPOP and at most one TFREE, on every core that takes part",
                signals[0].statement.location,
            )
        for (_, _, flag), (_, arrived) in self._gathering.items():
            for setter, signals in arrived.items():
                raise KernelError(
                    f"flag {flag} is left half set when the kernel ends: {name(setter)} has set it more often than "
                    f"{name(self.absent_from_gathering(setter, flag)[0])}; have each of the peers set it equally often",
                    signals[0].statement.location,
                )
