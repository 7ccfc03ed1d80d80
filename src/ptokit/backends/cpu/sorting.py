"""Bitonic sorts and merges, whose time does not depend on the data.

Every comparison leaves the greater key at the higher address, so a list of any length behaves as if it were
padded with greatest keys, and comparisons with the padding are skipped. The element type "double" stands for
integers in [0, 2**62), whose bits order the same way.
"""

from __future__ import annotations

from ptokit.backends.cpu import networks
from ptokit.backends.cpu.writer import Function, Value, constant, i64, pointer, size_of

BLOCK = 8  # Vectors that are held in registers at once.
_GREATEST = {"i32": 2**31 - 1, "i64": 2**63 - 1, "double": 2.0}


class Keys:
    def __init__(self, code: Function, element: str) -> None:
        self.code, self.element = code, element
        self.lanes = code.machine.vector_bytes // size_of(element)
        self.greatest = constant(element, _GREATEST[element], self.lanes)

    def vector(self, keys: Value, index: Value | int) -> Value:
        return self.code.offset(keys, self.greatest.type, index)

    def load(self, keys: Value, count: int, real: Value | None = None) -> list[Value]:
        """`count` vectors. With `real`, the keys past that many are replaced by the greatest."""
        code = self.code
        values = [code.load(self.vector(keys, at), self.element, self.lanes) for at in range(count)]
        if real is None:
            return values
        counter = f"i{8 * size_of(self.element)}"
        masks = [code.lanes_below(code.op("sub", real, at * self.lanes), self.lanes, counter) for at in range(count)]
        return [code.select(mask, value, self.greatest) for mask, value in zip(masks, values, strict=True)]

    def store(self, keys: Value, values: list[Value]) -> None:
        for at, value in enumerate(values):
            self.code.store(self.vector(keys, at), value)


def network_sort(code: Function, element: str) -> list[Value]:
    """Sorts in place, and may overwrite up to a block after the keys."""
    keys, count, kind = pointer("%keys"), Value("i64", 1, "%count"), Keys(code, element)
    for few in (2, 4):
        with code.when(code.op("icmp sle", count, few * kind.lanes)):
            kind.store(keys, networks.sort_registers(code, kind.load(keys, few, count)))
            code.finish()
    block_keys = BLOCK * kind.lanes
    vectors = code.op("udiv", code.op("and", code.op("add", count, block_keys - 1), -block_keys), kind.lanes)
    last = code.op("sub", vectors, BLOCK)
    in_last = code.op("sub", count, code.op("mul", last, kind.lanes))
    kind.store(kind.vector(keys, last), kind.load(kind.vector(keys, last), BLOCK, in_last))
    with code.count(0, vectors, BLOCK) as at:
        block = kind.vector(keys, at)
        kind.store(block, networks.sort_registers(code, kind.load(block, BLOCK)))

    padding = code.buffer(code.machine.vector_bytes)
    code.store(padding, kind.greatest)
    levels = code.op("sub", i64(64), code.intrinsic("ctlz", code.op("udiv", last, BLOCK), constant("i1", "false")))
    with code.count(0, levels) as level:
        # A pass through memory does up to three stages of this level's merge. The first pass, which pairs mirror
        # images, takes the remainder, so that each later one has exactly three.
        leading = code.op("add", code.op("urem", level, 3), 1)
        later = code.op("sub", code.op("add", level, 1), leading)
        for stages in (1, 2, 3):
            with code.when(code.op("icmp eq", leading, stages)):
                _far_pass(kind, keys, vectors, padding, code.op("shl", i64(BLOCK), later), stages, True)
        with code.count(3, code.op("add", later, 1), 3) as done:
            _far_pass(kind, keys, vectors, padding, code.op("shl", i64(BLOCK), code.op("sub", later, done)), 3, False)
        with code.count(0, vectors, BLOCK) as at:
            block = kind.vector(keys, at)
            kind.store(block, networks.merge_registers(code, kind.load(block, BLOCK), False))
    return [keys, count]


def _far_pass(
    kind: Keys, keys: Value, vectors: Value, padding: Value, stride: Value, stages: int, mirrored: bool
) -> None:
    """Do a few stages whose partners are whole vectors, the nearest of them `stride` vectors apart."""
    code, ways = kind.code, 1 << stages
    reverse = range(kind.lanes - 1, -1, -1)
    with code.count(0, code.op("sub", vectors, stride), code.op("mul", stride, ways)) as base:
        for ragged in (False, True):
            is_ragged = code.op("icmp sgt", code.op("add", base, code.op("mul", stride, ways)), vectors)
            with code.when(code.op("icmp eq", is_ragged, int(ragged))), code.count(0, stride) as step:
                back = code.op("sub", code.op("sub", stride, 1), step)
                addresses = []
                for way in range(ways):
                    within = back if mirrored and way >= ways // 2 else step
                    index = code.op("add", code.op("add", base, code.op("mul", stride, way)), within)
                    address = kind.vector(keys, index)
                    if ragged and way:
                        address = code.select(code.op("icmp slt", index, vectors), address, padding)
                    addresses.append(address)
                values = [code.load(address, kind.element, kind.lanes) for address in addresses]
                if mirrored:  # They need not be reversed back, since the later stages sort a vector in either order.
                    values[ways // 2 :] = [code.shuffle(value, reverse) for value in values[ways // 2 :]]
                for bit in (ways >> stage + 1 for stage in range(stages)):
                    mask = ways - 1 if mirrored and bit == ways // 2 else bit
                    for low in (way for way in range(ways) if not way & bit):
                        values[low], values[low ^ mask] = networks.exchange(code, values[low], values[low ^ mask])
                for address, value in zip(addresses, values, strict=True):
                    code.store(address, value)


def merge(code: Function, element: str) -> list[Value]:
    """May write up to half a block after the result."""
    kind, half = Keys(code, element), BLOCK // 2
    dst, lists = pointer("%dst"), [pointer("%left"), pointer("%right")]
    lengths = [Value("i64", 1, "%left_count"), Value("i64", 1, "%right_count")]
    step = half * kind.lanes
    taken = [code.slot_with(i64(step)), code.slot_with(i64(0))]
    carried = [code.slot_with(value) for value in kind.load(lists[0], half, lengths[0])]
    with code.count(0, code.op("add", *lengths), step) as written:
        starts = [code.intrinsic("smin", slot.get(), length) for slot, length in zip(taken, lengths, strict=True)]
        heads = [code.offset(keys, element, start) for keys, start in zip(lists, starts, strict=True)]
        remaining = [code.op("sub", length, start) for length, start in zip(lengths, starts, strict=True)]
        integer = f"i{8 * size_of(element)}"
        in_order = code.op("icmp sle", code.load(heads[0], integer), code.load(heads[1], integer))
        right_is_spent = code.op("icmp eq", remaining[1], 0)
        left_has_more = code.op("icmp ne", remaining[0], 0)
        from_left = code.select(right_is_spent, right_is_spent, code.select(left_has_more, in_order, left_has_more))
        advance = code.select(from_left, i64(step), i64(0))
        taken[0].set(code.op("add", starts[0], advance))
        taken[1].set(code.op("add", starts[1], code.op("sub", i64(step), advance)))
        fresh = kind.load(code.select(from_left, *heads), half, code.select(from_left, *remaining))
        merged = networks.merge_registers(code, [slot.get() for slot in carried] + fresh, True)
        kind.store(code.offset(dst, element, written), merged[:half])
        for slot, value in zip(carried, merged[half:], strict=True):
            slot.set(value)
    return [dst, lists[0], lengths[0], lists[1], lengths[1]]
