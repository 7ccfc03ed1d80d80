"""What the examples need beyond their defaults, which are 2 × 4 tiles of small numbers and scalars of 2."""

from typing import Any, NamedTuple

import numpy as np

from ptokit.dtypes import F32, I8, I32, U8, U16, U32, DType
from ptokit.ir import PadValue
from ptokit.isa.enums import CmpMode, HistByte, MaskPattern, RoundMode

RECORD: DType = np.dtype([("value", F32), ("index", U32)])


class Given(NamedTuple):
    """A tile or view operand. Whatever is left out keeps its default."""

    values: Any = None
    dtype: DType | None = None
    shape: tuple[int, int] | None = None  # In cells, where there are no values to give it.
    room: tuple[int, int] | None = None  # The physical shape, if larger than the valid region.
    pad: PadValue | None = None
    bits: bool = False  # A packed predicate.
    spelt: str | None = None  # An expression for values that are too many to list.
    runs: int = 1  # A long row is drawn as this many.
    kept: str | None = None  # How the kernel learns the columns that were written.


def _shaped(rows: int, cols: int, dtype: DType | None = None) -> Given:
    return Given(shape=(rows, cols), dtype=dtype)


def _records(first: int, *values: int) -> Given:
    return Given([[(value, first + place) for place, value in enumerate(values)]], RECORD)


_POSITIVE = Given([[1, 4, 9, 16], [0.25, 2, 25, 100]])
_SMALL = Given([[0, 1, 2, 3], [-1, 0.5, 2, 1]])
_FRACTIONS = Given([[0.5, 1.5, 2.5, -1.5], [3.25, -0.75, 7, 90]])
_GRID = Given(np.arange(12).reshape(3, 4))
_ROW = Given([[3, -1, 4, 2, 5, -9]])
_BLOCKS = Given(
    [[(124 - i % 32 * 4 + i // 32, i) for i in range(128)]],
    RECORD,
    spelt="np.array([[(124 - i % 32 * 4 + i // 32, i) for i in range(128)]], RECORD)",
    runs=4,
)

# Each pattern is sought in a form's repr, such as "TADD(dst, src0, src1)", and a later match overrides an earlier.
# A string makes the operand the same tile as the one that it names.
GIVEN: tuple[tuple[str, dict[str, Any]], ...] = (
    (r"^T(SQRT|RSQRT|LOG)\(", {"src": _POSITIVE}),
    (r"^TEXP\(|EXPDIF", {"src": _SMALL, "src0": _SMALL}),
    ("ROWEXPANDEXPDIF", {"src1": Given([[3], [2]])}),
    ("COLEXPANDEXPDIF", {"src1": Given([[0, 1, 2, 3]])}),
    (r"^TPOW\(", {"src0": Given([[2, 3, 4, 5], [2, 9, 10, 7]]), "src1": _SMALL}),
    (r"^T(SHR|SHRS|SRL)\(", dict.fromkeys(("src", "src0"), Given([[64, 100, 7, 1], [256, -64, 255, 40]]))),
    (r"^T(REM|FMOD)S", {"scalar": 4}),
    (r"^T(AND|OR|XOR)S", {"scalar": 6}),
    ("^TLRELU", {"scalar": 0.5}),
    ("^TCMP", {"dst": Given(bits=True), "scalar": 4, "mode": CmpMode.GT}),
    ("^TSELS", {"scalar": 0}),
    ("^TCVT", {"dst": Given(dtype=I32), "src": _FRACTIONS, "mode": RoundMode.CAST_RINT}),
    ("^TQUANT", {"dst": Given(dtype=I8), "src": _FRACTIONS._replace(dtype=F32)}),
    (r"^TQUANT.*scale, offset\)", {"dst": Given(dtype=U8), "offset": Given([[10], [20]])}),
    (r"^TQUANT.*scale(, offset)?\)", {"scale": Given([[4], [2]])}),
    ("^TDEQUANT", {"dst": Given(dtype=F32), "src": Given(dtype=I8), "scale": Given([[0.5], [4]])}),
    ("QUANT.*zero_point", {"scale": 4, "zero_point": 1}),
    (r"ARG\w+\(dst, src\)", {"dst": Given(dtype=I32)}),
    ("^TPART(?!SEL)", {"src1": _shaped(2, 2), "src1_index": Given([[10, 11], [12, 13]])}),
    ("^TPARTARG", {"src0_index": Given([[0, 1, 2, 3], [4, 5, 6, 7]])}),
    ("^M(GATHER|SCATTER)", {"table": Given([range(10, 90, 10)]), "byte_base": 4}),
    ("^MSCATTER", {"table": _shaped(1, 8)}),
    ("^M(GATHER|SCATTER)", dict.fromkeys(("dst", "src", "idx"), _shaped(1, 4))),
    ("^M.*mask", {"mask": Given(shape=(1, 4), bits=True)}),
    ("byte_base", {"idx": Given([[16, 0, 24, 4]])}),
    ("^MGATHER_CAS", {"table": Given([range(10, 90, 10)], I32), "replacement": Given([[1, 2, 3, 4]])}),
    ("^MGATHER_CAS", {"expected": Given([[60, 0, 80, 0]])}),
    ("^TMATMUL", {"dst": _shaped(2, 2), "acc": Given([[100, 200], [300, 400]]), "a": _shaped(2, 3)}),
    ("^TGEMV", {"dst": _shaped(1, 2), "acc": Given([[100, 200]]), "a": _shaped(1, 3)}),
    ("^TMATMUL|^TGEMV", {"b": _shaped(3, 2), "bias": Given([[100, 200]])}),
    ("pre_quant|fp", {"pre_quant": 2.5, "fp": Given([[1, 2, 4, 10]], F32)}),
    ("^T(STORE|MOV).*(pre_quant|fp)", {"dst": Given(dtype=I8)}),
    ("^TEXTRACT", {"src": _GRID, "row": 1, "col": 2, "row0": 0, "col0": 0, "row1": 1, "col1": 2}),
    ("^TEXTRACT", dict.fromkeys(("dst", "dst0", "dst1"), _shaped(2, 2))),
    ("^TINSERT", {"dst": Given(np.zeros((3, 4))), "src": _shaped(2, 2), "row": 1, "col": 2}),
    ("^T(EXTRACT|INSERT)_FP", {"fp": Given([[2, 10]])}),
    ("^TTRANS|^TRESHAPE", {"dst": _shaped(4, 2)}),
    ("^TFILLPAD", {"dst": Given(shape=(3, 4), pad=PadValue.Zero), "src": Given(shape=(2, 3), room=(3, 4))}),
    ("^TFILLPAD.*scalar", {"dst": _shaped(3, 4), "scalar": -5}),
    ("^TFILLPAD_EXPAND", {"src": _shaped(2, 3)}),
    ("^TFILLPAD_INPLACE", {"dst": "src", "src": Given(shape=(2, 3), room=(3, 4), pad=PadValue.Max)}),
    ("^TCONCAT", {"dst": _shaped(2, 6), "src1": _shaped(2, 2)}),
    ("^TCONCAT.*idx0", {"dst": _shaped(2, 4), "src1": Given(), "dst_idx": _shaped(2, 1)}),
    ("^TCONCAT.*idx0", {"idx0": Given([[4], [12]]), "idx1": Given([[12], [4]])}),
    ("INTERLEAVE", {"src0": Given([[0, 1, 2, 3]]), "src1": Given([[10, 11, 12, 13]])}),
    ("INTERLEAVE", {"dst0": _shaped(1, 4), "dst1": _shaped(1, 4)}),
    ("^TCI", {"dst": _shaped(1, 6), "start": 10}),
    ("^TTRI", {"dst": _shaped(4, 4), "diagonal": 0}),
    ("pattern", {"pattern": MaskPattern.P1010}),
    ("^TGATHER.*pattern", {"dst": _shaped(2, 2)}),
    ("^TSCATTER.*pattern", {"src": _shaped(2, 2)}),
    ("^TSCATTER.*indices", {"src": _shaped(1, 4), "indices": _shaped(1, 4)}),
    ("^TGATHER.*counts", {"dst": Given(shape=(1, 6), dtype=I32, kept="counts[0, 0]"), "src": _ROW}),
    ("^TGATHER.*counts", {"k": Given([[2]], I32), "counts": _shaped(1, 1), "offset": 100, "mode": CmpMode.GT}),
    ("^TGATHERB", {"src": Given(np.arange(24).reshape(3, 8)), "offsets": Given([[64], [0]], U32)}),
    ("^TGATHERB", {"dst": _shaped(2, 8)}),
    ("^TCOMPRESS", {"dst": Given(shape=(1, 6), kept="count[0, 0]"), "count": _shaped(1, 1), "src": _ROW}),
    ("^TCOMPRESS", {"mask": Given(shape=(1, 6), bits=True)}),
    ("^THISTOGRAM", {"dst": _shaped(1, 256, U32), "src": Given([[257, 3, 259, 257, 260, 514]], U16)}),
    ("^THISTOGRAM", {"idx": Given([[1]], U8), "byte": HistByte.BYTE_0}),
    ("^TSORT32", {"dst": _shaped(1, 4, RECORD), "src": Given([[3, 9, 3, 5]], F32), "idx": Given([range(4)], U32)}),
    ("block_len", {"dst": _shaped(1, 128, RECORD), "src": _BLOCKS, "block_len": 64}),
    ("executed", {"src0": _records(0, 9, 4, 1), "src1": _records(10, 8, 6, 2)}),
    ("executed", {"src2": _records(20, 7, 3), "src3": _records(30, 9, 5), "dst": _shaped(1, 5, RECORD)}),
    *((f"executed.*src{count - 1}", {"executed": _shaped(1, count)}) for count in (2, 3, 4)),
    ("^TMRGSORT.*descending", {"src0": Given([[1, 4, 9]]), "src1": Given([[2, 3, 7]]), "dst": _shaped(1, 6)}),
    ("^TMRGSORT.*descending", {"descending": False}),
    (r"^TSORT\(", {"dst_index": Given(dtype=U32), "sort_width": 4}),
)
