"""Append the selected lanes of a vector to a row.

Only AVX-512 has an instruction for it, and LLVM's substitute is scalar. Elsewhere the mask indexes a table of
permutations. Either way the lanes are packed in a register and stored whole, spare lanes and all.
"""

import contextlib
import functools
from collections.abc import Sequence

from ptokit import ir
from ptokit.backends.cpu.columns import Columns
from ptokit.backends.cpu.writer import Function, Slot, Value, constant, size_of

MOST_LANES = 64  # Of one round of the loop, so that their masks fit one integer.
_FEW = 4


def append(row: Value, length: Slot, step: ir.Compress, copies: Sequence[Columns], masks: Sequence[Value]) -> None:
    """Append from neighbouring vectors. Each mask is an i64 of bits."""
    code, width = copies[0].code, copies[0].width
    before, counts_from = length.get(), copies[0].first_of_count(step.value)
    if counts_from is None:  # A branch would keep every vector in a register, and be taken at random.
        length.set(_write_all(code, row, before, [columns.wide(step.value) for columns in copies], masks, None))
        return
    first, either = copies[0].value(counts_from), functools.partial(code.op, "or")
    bits = code.opaque(functools.reduce(either, (code.op("shl", mask, at * width) for at, mask in enumerate(masks))))
    count = code.intrinsic("ctpop", bits)
    length.set(code.op("add", before, count))
    if len(copies) > 1:
        _write_few(code, code.offset(row, first.element, before), bits, first)
    # A filter mostly selects either very little or very much, so the branch is easy to predict.
    with code.when(code.op("icmp ugt", count, _FEW)) if len(copies) > 1 else contextlib.nullcontext():
        _write_all(code, row, before, [columns.copy().wide(step.value) for columns in copies], [bits], first)


def _write_few(code: Function, end: Value, bits: Value, first: Value) -> None:
    """Write the first few selected positions without a branch. Any surplus lies past the row's new length."""
    for at in range(_FEW):
        lane = code.cast("trunc", code.intrinsic("cttz", bits, constant("i1", "false")), first.element)
        code.store(code.offset(end, first.element, at), code.op("add", first, lane))
        bits = code.op("and", bits, code.op("sub", bits, 1))


def _write_all(
    code: Function, row: Value, length: Value, values: list[Value], masks: Sequence[Value], first: Value | None
) -> Value:
    """Return the new length. `first` is given if the lanes count up from it, which spares the permute."""
    element, width, vector_bytes = values[0].element, values[0].lanes, code.machine.vector_bytes
    size = size_of(element)
    native = size in code.machine.native_compress
    shuffle_bytes = vector_bytes if native or (size >= 4 and vector_bytes == 32) else 16
    counted = first is not None and not native
    total = width * len(values)
    group = min(total, 8) if counted else min(width, shuffle_bytes // size, MOST_LANES if native else 8)
    base = code.splat(first, group) if first and counted else None
    covered = total // len(masks)
    for start in range(0, total, group):
        chosen = masks[start // covered]
        if group < covered:
            chosen = code.op("and", code.op("lshr", chosen, start % covered), (1 << group) - 1)
        if base:
            packed = code.op("add", _permutation(code, chosen, group, 1, element, group), base)
            base = code.op("add", base, group)
        else:
            part = code.shuffle(values[start // width], range(start % width, start % width + group))
            packed = _compressed(code, part, chosen) if native else _permuted(code, part, chosen, shuffle_bytes)
        code.store(code.offset(row, element, length), packed)
        length = code.op("add", length, code.intrinsic("ctpop", chosen))
    return length


def _repeated(code: Function, part: Value, vector_bytes: int) -> Value:
    lanes = max(vector_bytes // size_of(part.element), part.lanes)
    return code.shuffle(part, [lane % part.lanes for lane in range(lanes)])


def _compressed(code: Function, part: Value, chosen: Value) -> Value:
    filled = _repeated(code, part, 16)  # LLVM aborts on a vector that is less than a register.
    mask = code.cast("bitcast", code.cast("trunc", chosen, f"i{filled.lanes}"), "i1", filled.lanes)
    return code.intrinsic("experimental.vector.compress", filled, mask, filled)


def parted(code: Function, part: Value, mask: Value) -> tuple[Value, Value]:
    """A whole vector with the chosen lanes first and the others last, and how many were chosen."""
    chosen = code.cast("zext", code.cast("bitcast", mask, f"i{part.lanes}", 1), "i64")
    count = code.intrinsic("ctpop", chosen)
    if size_of(part.element) not in code.machine.native_compress:
        permuted = _permuted(code, part, code.opaque(chosen), code.machine.vector_bytes)
        return code.cast("bitcast", permuted, part.element, part.lanes), count
    others = code.intrinsic("experimental.vector.compress", part, code.op("xor", mask, 1), part)
    others = code.shuffle(others, range(part.lanes - 1, -1, -1))
    return code.intrinsic("experimental.vector.compress", part, mask, others), count


def _permuted(code: Function, part: Value, chosen: Value, shuffle_bytes: int) -> Value:
    size, filled = size_of(part.element), _repeated(code, part, shuffle_bytes)
    if shuffle_bytes == 32:
        order = _permutation(code, chosen, part.lanes, size // 4, "i32", 8)
        return code.call("llvm.x86.avx2.permd", [code.cast("bitcast", filled, "i32", 8), order], "i32", 8)
    name = "llvm.x86.ssse3.pshuf.b.128" if code.machine.is_x86 else "llvm.aarch64.neon.tbl1.v16i8"
    order = _permutation(code, chosen, part.lanes, size, "i8", 16)
    return code.call(name, [code.cast("bitcast", filled, "i8", 16), order], "i8", 16)


def _permutation(code: Function, chosen: Value, lanes: int, units: int, element: str, width: int) -> Value:
    """The `width` positions that bring the chosen lanes, of `units` positions each, to the front. The rest follow."""
    name = f"permutations.{lanes}.{units}.{width}{element}"
    table = code.module.define(name, lambda: _table(name, lanes, units, element, width))
    return code.load(code.offset(table, f"[{width} x {element}]", chosen), element, width)


@functools.cache
def _table(name: str, lanes: int, units: int, element: str, width: int) -> str:
    entries = [
        [
            lane * units + unit
            for side in (1, 0)
            for lane in range(lanes)
            if mask >> lane & 1 == side
            for unit in range(units)
        ]
        for mask in range(1 << lanes)
    ]
    padded = [position for entry in entries for position in (entry + [0] * width)[:width]]
    text = "".join(f"\\{position:02x}" + "\\00" * (size_of(element) - 1) for position in padded)
    return f'@{name} = internal constant [{len(padded) * size_of(element)} x i8] c"{text}", align 64'
