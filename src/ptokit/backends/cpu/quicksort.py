"""The sort routine: split the keys at pivots, in place, until a bitonic network is the quicker way.

A stretch that has been split too often goes to the network as it is, so no input takes much longer than that would.
"""

from __future__ import annotations

from ptokit.backends.cpu import compress
from ptokit.backends.cpu.sorting import BLOCK, Keys
from ptokit.backends.cpu.writer import Function, Value, i64, pointer, size_of

_LEAF = {4: 4096, 8: 1024}  # The most keys of each size that go to the network.
WORTH_FROM = 8193  # Keys that a tile holds. For fewer, the time saved would never repay that of compiling.
_SAMPLE = 16
_BATCH = 8  # Vectors that are read from one end before any is written.
_DEEPEST = 48


def sort(code: Function, element: str) -> list[Value]:
    """Sorts in place, and may overwrite up to a block after the keys."""
    keys, count, integer = pointer("%keys"), Value("i64", 1, "%count"), f"i{8 * size_of(element)}"
    kind, leaf = Keys(code, integer), _LEAF[size_of(element)]

    def network(first: Value, length: Value) -> None:
        code.call_routine(f"network.{element}", [first, length])

    with code.when(code.op("icmp sle", count, leaf)):
        network(keys, count)
        code.finish()
    sample = code.buffer(8 * _SAMPLE + BLOCK * code.machine.vector_bytes)
    stack = code.buffer(16 * (_DEEPEST + 1))  # Of stretches that wait: where each stops, and how often it was split.
    start, stop, splits, waiting = (code.slot_with(i64(value)) for value in (0, count, 0, 0))
    head, finished = code.label(), code.label()
    code.jump(head, head)
    first, length = code.offset(keys, integer, start.get()), code.op("sub", stop.get(), start.get())
    is_long = code.op("icmp sgt", length, leaf)
    with code.when(code.op("and", is_long, code.op("icmp slt", splits.get(), _DEEPEST))):
        stride = code.op("udiv", length, _SAMPLE)
        with code.count(0, _SAMPLE) as at:
            # The jitter keeps a periodic row from showing the sample the same phase each time.
            noise = code.op("and", code.op("mul", code.op("add", at, length), 40503), 0xFFFF)
            place = code.op("add", code.op("mul", at, stride), code.op("lshr", code.op("mul", noise, stride), 16))
            code.store(code.offset(sample, integer, at), code.load(code.offset(first, integer, place), integer))
        network(sample, i64(_SAMPLE))
        pivot = code.load(code.offset(sample, integer, _SAMPLE // 2), integer)
        splits.set(code.op("add", splits.get(), 1))
        # A pivot that nothing is below is tried again with its ties, which are then in their places.
        with code.count(0, 2) as with_ties:
            lesser = _split(kind, first, length, code.op("add", pivot, code.cast("trunc", with_ties, integer)))
            middle = code.op("add", start.get(), lesser)
            with code.when(code.op("icmp ne", lesser, 0)):
                with code.when(code.op("icmp ne", with_ties, 0)):
                    start.set(middle)
                    code.jump(head)
                for field, value in enumerate((stop.get(), splits.get())):
                    code.store(code.offset(code.offset(stack, "[2 x i64]", waiting.get()), "i64", field), value)
                waiting.set(code.op("add", waiting.get(), 1))
                stop.set(middle)
                code.jump(head)
        code.jump(finished)  # All are the greatest key, after which there is no other.
    with code.when(code.op("icmp sgt", length, 1)):
        # No neighbour is on the wrong side of these keys, so the network may take in enough for whole, aligned blocks.
        aligned = code.op("and", start.get(), -kind.lanes)
        blocks = code.op(
            "and", code.op("add", code.op("sub", stop.get(), aligned), BLOCK * kind.lanes - 1), -BLOCK * kind.lanes
        )
        network(code.offset(keys, integer, aligned), code.intrinsic("smin", blocks, code.op("sub", count, aligned)))
    code.jump(finished, finished)
    with code.when(code.op("icmp ne", waiting.get(), 0)):
        waiting.set(code.op("sub", waiting.get(), 1))
        start.set(stop.get())
        for field, slot in enumerate((stop, splits)):
            slot.set(code.load(code.offset(code.offset(stack, "[2 x i64]", waiting.get()), "i64", field), "i64"))
        code.jump(head)
    return [keys, count]


def _split(kind: Keys, keys: Value, count: Value, pivot: Value) -> Value:
    """Move the keys below the pivot to the front, and return how many they are.

    Both ends are first set aside. That leaves room to write each vector whole to both sides, its lanes so arranged
    that each side gets its own in the right place.
    """
    code, element, lanes = kind.code, kind.element, kind.lanes
    batch, pivots = _BATCH * lanes, code.splat(pivot, lanes)
    aside = code.buffer(3 * _BATCH * code.machine.vector_bytes)
    for third, origin in enumerate((code.op("sub", count, 2 * batch), code.op("sub", count, batch), i64(0))):
        kind.store(kind.vector(aside, third * _BATCH), kind.load(code.offset(keys, element, origin), _BATCH))
    odd = code.op("and", count, batch - 1)
    front, back = code.slot_with(i64(0)), code.slot_with(count)  # Of the places that have not been written.
    unread = code.slot_with(i64(batch))

    def write(values: Value, lesser: Value) -> None:
        code.store(code.offset(keys, element, front.get()), values)
        last = code.op("sub", back.get(), values.lanes)
        code.store(code.offset(keys, element, last), values)
        front.set(code.op("add", front.get(), lesser))
        back.set(code.op("add", last, lesser))

    def write_vector(values: Value) -> None:
        write(*compress.parted(code, values, code.op("icmp slt", values, pivots)))

    middle = code.op("sub", code.op("sub", count, odd), 2 * batch)
    with code.count(0, middle, batch) as done:
        from_front = code.op("icmp slt", code.op("sub", unread.get(), front.get()), batch)
        last = code.op("add", unread.get(), code.op("sub", code.op("sub", middle, done), batch))
        source = code.select(from_front, unread.get(), last)
        unread.set(code.op("add", unread.get(), code.select(from_front, i64(batch), i64(0))))
        for values in kind.load(code.offset(keys, element, source), _BATCH):
            write_vector(values)
    whole = code.op("sub", i64(batch), code.op("and", odd, -lanes))
    with code.count(code.op("sub", i64(batch), odd), whole) as at:
        key = code.load(code.offset(aside, element, at), element)
        write(key, code.cast("zext", code.op("icmp slt", key, pivot), "i64"))
    with code.count(whole, 3 * batch, lanes) as at:
        write_vector(code.load(code.offset(aside, element, at), element, lanes))
    return front.get()
