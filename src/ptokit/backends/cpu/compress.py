"""Append the selected lanes of a vector to a row.

Only AVX-512 has an instruction for it, and LLVM's substitute is scalar. Elsewhere the mask indexes a table of
permutations. Either way the lanes are packed in a register and stored whole, spare lanes and all.
"""

from ptokit.backends.cpu.writer import Function, Value, size_of


def append(code: Function, row: Value, length: Value, value: Value, mask: Value, first: Value | None) -> Value:
    """Return the row's new length. `first` is given if the lanes count up from it, which spares the permute."""
    size = size_of(value.element)
    native = size in code.machine.native_compress
    shuffle_bytes = code.machine.vector_bytes if native or (size >= 4 and code.machine.vector_bytes == 32) else 16
    group = min(value.lanes, shuffle_bytes // size if native else 8 if first else min(8, shuffle_bytes // size))
    bits = code.cast("zext", code.cast("bitcast", mask, f"i{mask.lanes}", 1), "i64")
    for start in range(0, value.lanes, group):
        lanes = range(start, start + group)
        chosen = code.op("and", code.op("lshr", bits, start), (1 << group) - 1)
        if native:
            part = code.shuffle(value, lanes)
            packed = code.intrinsic("experimental.vector.compress", part, code.shuffle(mask, lanes), part)
        elif first:
            positions = code.cast("zext", _permutation(code, chosen, group, 1, 8), value.element)
            packed = code.op(
                "add", code.shuffle(positions, range(group)), code.splat(code.op("add", first, start), group)
            )
        else:
            packed = _permuted(code, code.shuffle(value, lanes), chosen, shuffle_bytes)
        code.store(code.offset(row, value.element, length), packed)
        length = code.op("add", length, code.intrinsic("ctpop", chosen))
    return length


def _permuted(code: Function, part: Value, chosen: Value, shuffle_bytes: int) -> Value:
    size = size_of(part.element)
    filled = code.shuffle(part, [lane % part.lanes for lane in range(shuffle_bytes // size)])
    if shuffle_bytes == 32:
        order = code.cast("zext", _permutation(code, chosen, part.lanes, size // 4, 8), "i32")
        return code.call("llvm.x86.avx2.permd", [code.cast("bitcast", filled, "i32", 8), order], "i32", 8)
    name = "llvm.x86.ssse3.pshuf.b.128" if code.machine.is_x86 else "llvm.aarch64.neon.tbl1.v16i8"
    order = _permutation(code, chosen, part.lanes, size, 16)
    return code.call(name, [code.cast("bitcast", filled, "i8", 16), order], "i8", 16)


def _permutation(code: Function, chosen: Value, lanes: int, units: int, width: int) -> Value:
    """The `width` positions that bring the chosen lanes, of `units` positions each, to the front."""
    name = f"permutations.{lanes}.{units}.{width}"

    def table() -> str:
        entries = [
            [lane * units + unit for lane in range(lanes) if mask >> lane & 1 for unit in range(units)]
            for mask in range(1 << lanes)
        ]
        text = "".join(f"\\{position:02x}" for entry in entries for position in (entry + [0] * width)[:width])
        return f'@{name} = internal constant [{width << lanes} x i8] c"{text}", align 64'

    return code.load(code.offset(code.module.define(name, table), f"[{width} x i8]", chosen), "i8", width)
