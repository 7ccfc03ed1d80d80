"""What work costs on the chips, in cycles, and where each figure comes from.

An instruction's own costs are in its declaration. Here are the paths between buffers, the scalar unit's work, and
the figures that several instructions share.

"The vendor's model" is include/pto/costmodel of hw-native-sys/pto-isa at 3186c381, and its tests are tests/costmodel.
"""

from __future__ import annotations

import enum
from typing import NamedTuple

from ptokit.ir import Buffer, Tile

REPEAT_BYTES = 256  # What the vector unit takes in one step, which the vendor calls a repeat.
RECORD_BYTES = 8
CYCLES_PER_MICROSECOND = 1850  # The vendor's figure for A2/A3, assumed for A5.


class Basis(enum.Enum):
    """How far a figure can be trusted."""

    MEASURED = "measured"  # By the vendor, on a device.
    FITTED = "fitted"  # By ptokit, to figures that the vendor published.
    QUOTED = "quoted"  # From the vendor, who does not say that it was measured.
    ASSUMED = "assumed"


class Source(NamedTuple):
    basis: Basis
    text: str

    def __str__(self) -> str:
        return f"{self.basis.value}: {self.text}"


class Unit(enum.Enum):
    REPEAT = "repeat"  # 256 bytes of the widest operand. A row that does not run on into the next rounds up.
    ELEMENT = "element"
    RECORD = "record"  # A value and its index.
    BYTE = "byte"
    FRACTAL = "fractal"  # The product of 16 rows and 16 columns, each 32 bytes deep.
    EACH = "each"


class Rows(enum.Enum):
    """When a row starts a repeat of its own, though it lies right behind the row before."""

    NEVER = enum.auto()
    IF_SHORT = enum.auto()  # When it is shorter than a repeat.
    ALWAYS = enum.auto()


class Cost(NamedTuple):
    startup: float
    per_unit: float
    source: Source
    unit: Unit = Unit.REPEAT
    per_row: float = 0
    apart: Rows = Rows.NEVER
    partial_repeat: float = 0  # More startup, when the last repeat is not full.

    def cycles(self, units: float = 1, rows: int = 1) -> float:
        """On an idle pipe."""
        return self.startup + self.per_unit * units + self.per_row * rows


class Costs(NamedTuple):
    """The cost of one thing on each chip that has it."""

    a2a3: Cost | None = None
    a5: Cost | None = None

    def on(self, target: str) -> Cost:
        cost: Cost | None = getattr(self, target)
        assert cost is not None, f"nothing is declared for {target}"
        return cost

    def row_by_row(self) -> Costs:
        return Costs(*(cost and cost._replace(apart=Rows.ALWAYS) for cost in self))


def assumed(reason: str) -> Source:
    return Source(Basis.ASSUMED, reason)


def from_a2a3(cost: Cost) -> Costs:
    """A figure for A2/A3, assumed for A5 too."""
    return Costs(cost, cost if cost.source.basis is Basis.ASSUMED else cost._replace(source=assumed("as on A2/A3")))


def _each(cycles: float, source: Source) -> Costs:
    return from_a2a3(Cost(0, cycles, source, Unit.EACH))


def _transfer(gib_per_second: float, source: Source, half_speed_bytes: int = 0) -> Costs:
    per_byte = CYCLES_PER_MICROSECOND * 1e6 / (gib_per_second * 2**30)
    return from_a2a3(Cost(half_speed_bytes * per_byte, per_byte, source, Unit.BYTE))


DEVICE = Source(Basis.MEASURED, "the vendor's regression on a 910B3")
_DEVICE_TRANSFER = Source(Basis.MEASURED, "the vendor's bandwidth fit on a 910B3, with up to four cores")
MODEL = Source(Basis.QUOTED, "the vendor's model")
TESTS = Source(Basis.FITTED, "to the vendor's test values, whose origin is not stated")
TOP_K = Source(Basis.FITTED, "to the published A3 times of float32 top-k on 4800 and 2304 rows")
ALIKE = assumed("as a like instruction")
STEPS = assumed("from the steps that it is made of")
SCALAR_LOOP = assumed("a scalar loop")
GUESS = assumed("nothing is published")

# For instructions with no figure of their own, rounded from those of the instruction that each is named for.
A2A3_LIKE_ADD, A2A3_LIKE_MULS = Cost(24, 2, ALIKE), Cost(26, 1, ALIKE)
A5_LIKE_ADD, A5_LIKE_NEG = Cost(49, 1.7, ALIKE, per_row=3.7), Cost(49, 1.1, ALIKE, per_row=4.8)
A5_LIKE_DIV, A5_FEW_STEPS = Cost(62, 2, ALIKE, per_row=2.9), Cost(62, 4, STEPS, per_row=4)
A5_ANY_ORDER = Cost(55, 8, assumed("one 32-byte block a cycle"), per_row=4)
LIKE_ADD, LIKE_MULS = Costs(A2A3_LIKE_ADD, A5_LIKE_ADD), Costs(A2A3_LIKE_MULS, A5_LIKE_NEG)
ISSUE_ONLY = _each(1, assumed("only issued"))
MAT_FILL = _transfer(32, MODEL)

# Between devices. A transfer over a link takes about 1 microsecond before its first byte, and a signal as long.
_LINK_LATENCY = CYCLES_PER_MICROSECOND
LINK = _transfer(20, assumed("nothing is published: 20 GiB/s and 1 µs between devices"), 21_475)
SIGNAL_READ = _each(100, assumed("as a scalar access to global memory"))
TRANSFER_START = _each(_LINK_LATENCY, assumed("nothing is published: 1 µs to hand a transfer to its engine"))

LAUNCH = Cost(0, 18574, TOP_K, Unit.EACH)

_CORE = {
    "Vec>Vec": Costs(Cost(24, 1, MODEL), A5_LIKE_NEG),
    "GM>Vec": _transfer(247.16, _DEVICE_TRANSFER, 30643),
    "Vec>GM": _transfer(28.19, _DEVICE_TRANSFER, 1755),
    "GM>Mat": _transfer(135, MODEL),
    "Mat>Left": _transfer(441, MODEL),
    "Mat>Right": _transfer(220.5, MODEL),
    **dict.fromkeys(("Mat>ScaleLeft", "Mat>ScaleRight"), _transfer(220.5, assumed("as from Mat to Right"))),
    "Acc>GM": _transfer(70, MODEL),
    "Acc>Mat": _transfer(128, MODEL),
    **dict.fromkeys(("Mat>GM", "Mat>Bias", "Mat>Scaling"), _transfer(32, MODEL)),
    **dict.fromkeys(("Acc>Vec", "Vec>Mat"), _transfer(128, assumed("as from Acc to Mat"))),
    "GM.shared": _transfer(1500, assumed("the bandwidth that all vector cores share")),
    "GM.burst": _each(4, assumed("the least for each contiguous piece of a transfer")),
    "GM.scalar": _each(100, GUESS),
    "Vec.scalar": _each(10, GUESS),
    "operation": _each(1, GUESS),
    "issue": _each(2, GUESS),
    "flag": _each(1, MODEL),
    "core flag": _each(100, GUESS),  # From its set until another core sees it.
    "SYNCALL": _each(2000, GUESS),
    "device signal": _each(_LINK_LATENCY, GUESS),  # From a TNOTIFY until its signal changes.
    "link": LINK,
}
# By chip: each path from one buffer to another, where GM is global memory, and each kind of the scalar unit's work.
COSTS = {target: {name: costs.on(target) for name, costs in _CORE.items()} for target in Costs._fields}


def path_costs(dst: Buffer, src: Buffer, **others: object) -> Costs:
    """The `costs` of an instruction that copies from src to dst."""
    return _CORE[">".join(buffer.loc.name if isinstance(buffer, Tile) else "GM" for buffer in (src, dst))]
