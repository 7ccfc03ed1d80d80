"""What work costs on the chips, in cycles, and where each figure comes from.

"The vendor's model" is include/pto/costmodel of hw-native-sys/pto-isa at 3186c381, and its tests are tests/costmodel.
"""

from __future__ import annotations

import enum
from typing import NamedTuple

REPEAT_BYTES = 256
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


class Cost(NamedTuple):
    startup: float
    per_unit: float
    source: Source
    unit: Unit = Unit.REPEAT
    per_row: float = 0

    def cycles(self, units: float = 1, rows: int = 1) -> float:
        """On an idle pipe."""
        return self.startup + self.per_unit * units + self.per_row * rows


def _assumed(reason: str) -> Source:
    return Source(Basis.ASSUMED, reason)


def _each(cycles: float, source: Source) -> Cost:
    return Cost(0, cycles, source, Unit.EACH)


def _transfer(gib_per_second: float, source: Source, half_speed_bytes: int = 0) -> Cost:
    per_byte = CYCLES_PER_MICROSECOND * 1e6 / (gib_per_second * 2**30)
    return Cost(half_speed_bytes * per_byte, per_byte, source, Unit.BYTE)


def _table(rows: dict[str, Cost]) -> dict[str, Cost]:
    return {name: cost for names, cost in rows.items() for name in names.split()}


_DEVICE = Source(Basis.MEASURED, "the vendor's regression on a 910B3")
_DEVICE_TRANSFER = Source(Basis.MEASURED, "the vendor's bandwidth fit on a 910B3, with up to four cores")
_MODEL = Source(Basis.QUOTED, "the vendor's model")
_TESTS = Source(Basis.FITTED, "to the vendor's test values, whose origin is not stated")
_TOP_K = Source(Basis.FITTED, "to the published A3 times of float32 top-k on 4800 and 2304 rows")
_ALIKE = _assumed("as a like instruction")
_STEPS = _assumed("from the steps that it is made of")
_SCALAR_LOOP = _assumed("a scalar loop")
_GUESS = _assumed("nothing is published")
_AS_A3 = _assumed("as on A2/A3")

LAUNCH = _each(18574, _TOP_K)

# A name is an instruction, one of its forms, a path between buffers, or work of the scalar unit.
_BOTH = _table(
    {
        "TMATMUL TMATMUL_ACC TMATMUL_BIAS TGEMV TGEMV_ACC TGEMV_BIAS": Cost(6, 1, _MODEL, Unit.FRACTAL),
        "TSORT32 TMRGSORT": Cost(20, 1.528, _TOP_K, Unit.RECORD),
        "TMRGSORT.runs_of_32": Cost(20, 78 / 128, _DEVICE, Unit.RECORD),
        "TCI.scalar": Cost(10, 2, _SCALAR_LOOP, Unit.ELEMENT),
        "TRESHAPE SET_QUANT_SCALAR SET_QUANT_VECTOR TPRINT TPREFETCH_ASYNC": _each(1, _assumed("only issued")),
        "GM>Vec": _transfer(247.16, _DEVICE_TRANSFER, 30643),
        "Vec>GM": _transfer(28.19, _DEVICE_TRANSFER, 1755),
        "GM>Mat": _transfer(135, _MODEL),
        "Mat>Left": _transfer(441, _MODEL),
        "Mat>Right": _transfer(220.5, _MODEL),
        "Acc>GM": _transfer(70, _MODEL),
        "Acc>Mat": _transfer(128, _MODEL),
        "Mat>GM Mat>Bias Mat>Scaling Mat.fill": _transfer(32, _MODEL),
        "Acc>Vec Vec>Mat": _transfer(128, _assumed("as from Acc to Mat")),
        "GM.shared": _transfer(1500, _assumed("the bandwidth that all vector cores share")),
        "GM.burst": _each(4, _assumed("the least for each contiguous piece of a transfer")),
        "GM.scalar": _each(100, _GUESS),
        "Vec.scalar": _each(10, _GUESS),
        "operation": _each(1, _GUESS),
        "issue": _each(2, _GUESS),
        "flag": _each(1, _MODEL),
        "SYNCALL": _each(2000, _GUESS),
    }
)

_A2A3 = _table(
    {
        "TADD TSUB": Cost(24, 2.11, _DEVICE),
        "TMUL": Cost(25, 2.3, _DEVICE),
        "TDIV": Cost(31, 4.03, _DEVICE),
        "TMAX": Cost(23, 2.01, _DEVICE),
        "TAND TOR": Cost(20, 2.03, _DEVICE),
        "TEXP": Cost(31, 2, _DEVICE),
        "TLOG": Cost(33, 2, _DEVICE),
        "TRSQRT": Cost(24, 1.07, _DEVICE),
        "TRELU TMAXS": Cost(23, 1, _DEVICE),
        "TLRELU": Cost(26, 1.03, _DEVICE),
        "TMULS": Cost(26, 1, _DEVICE),
        "partial_repeat": _each(16, _DEVICE),
        "TABS": Cost(29, 1, _MODEL),
        "TADDS TSUBS": Cost(31, 1, _MODEL),
        "TMINS": Cost(30, 1, _MODEL),
        "TNOT": Cost(20, 2, _MODEL),
        "TSQRT": Cost(39, 2, _MODEL),
        "TCVT": Cost(32, 2, _MODEL),
        "TEXPANDS Vec>Vec": Cost(24, 1, _MODEL),
        "TROWSUM": Cost(46, 1, _TESTS, per_row=6),
        "TROWMAX TROWMIN": Cost(32, 1, _TESTS, per_row=6),
        "TCOLSUM": Cost(0, 2, _TESTS, per_row=18),
        "TCOLMAX TCOLMIN": Cost(0, 2, _TESTS, per_row=38),
        "TROWEXPAND": Cost(24, 1, _TESTS, per_row=13),
        "TTRANS": Cost(24, 1.9, _TESTS),
        "TMIN TPARTADD TPARTMUL TPARTMAX TPARTMIN TMADD TMULA TAXPY TSHL TSHR TCMP": Cost(24, 2, _ALIKE),
        "TNEG TSHLS TSHRS TCMPS TCOLEXPAND TFILLPAD TFILLPAD_INPLACE TFILLPAD_EXPAND": Cost(26, 1, _ALIKE),
        "TCOLEXPANDADD TCOLEXPANDSUB TCOLEXPANDMUL TCOLEXPANDMAX TCOLEXPANDMIN TGATHERB": Cost(24, 2, _ALIKE),
        "TCOLEXPANDDIV": Cost(31, 4, _ALIKE),
        "TCOLPROD": Cost(0, 2, _ALIKE, per_row=38),
        "TROWEXPANDADD TROWEXPANDSUB TROWEXPANDMUL TROWEXPANDMAX TROWEXPANDMIN": Cost(42, 2, _STEPS),
        "TANDS TORS TSEL TSELS": Cost(48, 3, _STEPS),
        "TDIVS TRECIP TROWEXPANDDIV": Cost(55, 5, _STEPS),
        "TROWEXPANDEXPDIF TCOLEXPANDEXPDIF": Cost(64, 4, _STEPS),
        "TPRELU TQUANT TDEQUANT TPARTARGMAX TPARTARGMIN": Cost(80, 6, _STEPS),
        "TXOR TXORS": Cost(80, 8, _STEPS),
        "TFMOD TFMODS": Cost(0, 10, _STEPS, per_row=110),
        "TREM TREMS": Cost(0, 20, _STEPS, per_row=250),
        "TPOW TPOWS": Cost(120, 8, _SCALAR_LOOP, Unit.ELEMENT),
        "TROWARGMAX TROWARGMIN": Cost(80, 7, _STEPS, per_row=7),
        "TROWPROD": Cost(24, 2, _STEPS, per_row=150),
        "TCOLARGMAX TCOLARGMIN": Cost(48, 7, _STEPS, per_row=80),
        "TCI": Cost(200, 2, _STEPS),
        "TTRI TCONCAT": Cost(24, 1, _STEPS, per_row=24),
        "TGATHER": Cost(0, 9, _assumed("one 32-byte block a cycle; only the cost of a row was measured"), per_row=38),
        "TGATHER.pattern TSCATTER.pattern": Cost(34, 2, _ALIKE, per_row=14),
        "TGATHER.compare": Cost(100, 2, _SCALAR_LOOP, Unit.ELEMENT, per_row=100),
        "TSCATTER": Cost(50, 10, _SCALAR_LOOP, Unit.ELEMENT),
        "MGATHER MSCATTER": Cost(214, 100, _SCALAR_LOOP, Unit.ELEMENT),
        "MGATHER.rows MSCATTER.rows": Cost(214, 16, _STEPS, per_row=30),
    }
)

_A5 = _table(
    {
        "TADD TSUB": Cost(48.3, 1.66, _TESTS, per_row=3.65),
        "TMUL": Cost(49.1, 1.64, _TESTS, per_row=3.7),
        "TMINS": Cost(48.3, 1.09, _TESTS, per_row=4.78),
        "TNEG": Cost(50.2, 1.09, _TESTS, per_row=4.79),
        "TDIVS TRECIP": Cost(61.9, 1.84, _TESTS, per_row=2.85),
        "TEXP": Cost(60.3, 1.81, _TESTS, per_row=2.89),
        "TSQRT": Cost(61.3, 1.81, _TESTS, per_row=2.89),
        "TRSQRT": Cost(75.8, 4, _TESTS),
        "TCVT": Cost(53.4, 1.22, _TESTS, per_row=0.49),
        "TMIN TMAX TAND TOR TXOR TSHL TSHR TCMP TPRELU TMADD TMULA TAXPY TSEL TSELS TPARTADD TPARTMUL "
        "TCOLEXPANDADD TCOLEXPANDSUB TCOLEXPANDMUL TCOLEXPANDMAX TCOLEXPANDMIN TROWEXPANDADD TROWEXPANDSUB "
        "TROWEXPANDMUL TROWEXPANDMAX TROWEXPANDMIN TCOLSUM TCOLPROD TCOLMAX TCOLMIN TINTERLEAVE TDEINTERLEAVE "
        "TPARTMAX TPARTMIN TGATHERB TGATHER.pattern TSCATTER.pattern": Cost(49, 1.7, _ALIKE, per_row=3.7),
        "TABS TRELU TNOT TADDS TSUBS TMULS TMAXS TLRELU TANDS TORS TXORS TSHLS TSHRS TCMPS TEXPANDS TCI TTRI TCONCAT "
        "TROWEXPAND TCOLEXPAND TFILLPAD TFILLPAD_INPLACE TFILLPAD_EXPAND Vec>Vec": Cost(49, 1.1, _ALIKE, per_row=4.8),
        "TDIV TLOG TROWEXPANDDIV TCOLEXPANDDIV": Cost(62, 2, _ALIKE, per_row=2.9),
        "TROWEXPANDEXPDIF TCOLEXPANDEXPDIF TQUANT TDEQUANT TPARTARGMAX TPARTARGMIN TCOLARGMAX TCOLARGMIN": Cost(
            62, 4, _STEPS, per_row=4
        ),
        "TFMOD TFMODS TREM TREMS": Cost(80, 8, _STEPS, per_row=4),
        "TPOW TPOWS": Cost(100, 24, _STEPS, per_row=4),
        "TROWSUM TROWMAX TROWMIN": Cost(55, 2, _STEPS, per_row=12),
        "TROWPROD TROWARGMAX TROWARGMIN": Cost(55, 4, _STEPS, per_row=30),
        "TGATHER TSCATTER TTRANS": Cost(55, 8, _assumed("one 32-byte block a cycle"), per_row=4),
        "TGATHER.compare": Cost(60, 4, _STEPS, per_row=20),
        "THISTOGRAM": Cost(55, 1 / 16, _STEPS, Unit.ELEMENT, per_row=12),
        "MGATHER MSCATTER": Cost(500, 4, _GUESS, Unit.ELEMENT),
        "MGATHER.rows MSCATTER.rows": Cost(500, 16, _GUESS, per_row=4),
    }
)

COSTS: dict[str, dict[str, Cost]] = {
    "a2a3": _BOTH | _A2A3,
    "a5": {
        name: cost if cost.source.basis is Basis.ASSUMED else cost._replace(source=_AS_A3)
        for name, cost in _BOTH.items()
    }
    | _A5,
}
