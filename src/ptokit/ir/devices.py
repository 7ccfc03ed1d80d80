"""What a program on several devices has beyond one on a single device."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from ptokit.ir.expr import DEVICE_ID, Expr
from ptokit.ir.memory import Tensor, View
from ptokit.ir.statements import Condition, ReadElement, Statement

MAX_DEVICES = 64


class NotifyOp(enum.Enum):
    """What TNOTIFY does to a signal."""

    AtomicAdd = 0
    Set = 1


class WaitCmp(enum.Enum):
    """How TWAIT and TTEST compare a signal with a value. The numbers are not those of CmpMode."""

    EQ = 0
    NE = 1
    GT = 2
    GE = 3
    LT = 4
    LE = 5


@dataclass(eq=False, repr=False)
class Distributed(Tensor):
    """A parameter of which each device has a copy. Axis 0 counts the devices, and no view runs along it."""

    def on(self, device: Expr) -> View:
        whole = self.whole()
        return View(self, (device, *whole.origin[1:]), whole.axes[1:], whole.shape[1:])


def device_of(view: View) -> Expr:
    """The device in whose memory a view lies."""
    return view.origin[0] if isinstance(view.tensor, Distributed) else DEVICE_ID


@dataclass(eq=False, repr=False)
class TestSignal(ReadElement):
    """TTEST: the variable is whether every element of the view compares so with the int32 `value`."""

    value: Expr
    cmp: WaitCmp


class LatestTransfer(ReadElement):
    """The variable is the handle of a session's latest asynchronous transfer. The buffer is its scratch tile."""


@dataclass(eq=False, repr=False)
class TestTransfer(ReadElement):
    """The variable is whether a transfer has ended. The buffer is its session's scratch tile."""

    handle: Expr


class LockStep(enum.Enum):
    """What native code does with the lock that guards every signal."""

    TAKE = enum.auto()
    RELEASE = enum.auto()
    PUBLISH = enum.auto()  # Release it, and wake the sleepers: a signal has changed.
    SLEEP = enum.auto()  # Release it, and wait for the next PUBLISH.
    YIELD = enum.auto()  # Without holding it, let other threads run.


@dataclass(eq=False, repr=False)
class Locking(Statement):
    """A lowered statement past which no access moves. A SLEEP that nobody is left to end reports `deadlock`."""

    step: LockStep
    deadlock: Condition | None = None
