"""Vector loads and stores of global memory that are strided, or cut short by the end of a row.

They are routines, named by their vector type, such as `load.8xfloat`.
"""

import itertools
from collections.abc import Callable

from ptokit.backends.cpu.writer import Function, Value, constant, i64, pointer, size_of

_ADDRESS, _STRIDE, _COUNT = pointer("%address"), Value("i64", 1, "%stride"), Value("i64", 1, "%count")
# LLVM 20 needs this operand of a masked move. Later versions have dropped it, but still read the older form.
_ALIGNMENT = constant("i32", 1)


def load(code: Function, address: Value, stride: Value, count: Value, element: str, lanes: int) -> Value:
    return code.call_routine(f"load.{lanes}x{element}", [address, stride, count], element, lanes)


def store(code: Function, address: Value, stride: Value, count: Value, value: Value) -> None:
    code.call_routine(f"store.{value.lanes}x{value.element}", [address, stride, count, value])


def masked_load(code: Function, address: Value, mask: Value, spare: Value) -> Value:
    arguments = [address, _ALIGNMENT, mask, spare]
    return code.call(f"llvm.masked.load.{spare.suffix}.p0", arguments, spare.element, spare.lanes)


def masked_store(code: Function, address: Value, mask: Value, value: Value) -> None:
    code.call(f"llvm.masked.store.{value.suffix}.p0", [value, address, _ALIGNMENT, mask])


def _vector(kind: str, name: str) -> Value:
    lanes, element = kind.split("x")
    return Value(element, int(lanes), name)


def load_routine(code: Function, kind: str) -> tuple[list[Value], Value]:
    empty = _vector(kind, "zeroinitializer")
    element, lanes = empty.element, empty.lanes

    _shortcuts(
        code, empty, lambda: code.load(_ADDRESS, element, lanes), lambda m: masked_load(code, _ADDRESS, m, empty)
    )
    with code.when(code.op("icmp eq", _COUNT, lanes)):  # All but the last vector of a strided row.
        addresses = itertools.accumulate(
            range(1, lanes), lambda at, _: code.offset(at, element, _STRIDE), initial=_ADDRESS
        )
        code.finish(code.joined([code.load(address, element) for address in addresses]))
    scalars = [code.load(_lane_address(code, element, lane), element) for lane in range(lanes)]
    return [_ADDRESS, _STRIDE, _COUNT], code.joined(scalars)


def store_routine(code: Function, kind: str) -> list[Value]:
    given = _vector(kind, "%value")

    _shortcuts(code, given, lambda: code.store(_ADDRESS, given), lambda mask: masked_store(code, _ADDRESS, mask, given))
    for lane in reversed(range(given.lanes)):  # The last real lane overwrites what the spare ones left.
        code.store(_lane_address(code, given.element, lane), code.lane(given, lane))
    return [_ADDRESS, _STRIDE, _COUNT, given]


def _shortcuts(
    code: Function, kind: Value, whole: Callable[[], Value | None], masked: Callable[[Value], Value | None]
) -> None:
    with code.when(code.op("icmp eq", _STRIDE, 1)):
        with code.when(code.op("icmp eq", _COUNT, kind.lanes)):
            code.finish(whole())
        if code.machine.has_masked_moves(size_of(kind.element)):
            code.finish(masked(code.lanes_below(_COUNT, kind.lanes, f"i{8 * size_of(kind.element)}")))


def _lane_address(code: Function, element: str, lane: int) -> Value:
    """Spare lanes use the address of the last real one."""
    index = code.intrinsic("smin", i64(lane), code.op("sub", _COUNT, 1)) if lane else i64(0)
    return code.offset(_ADDRESS, element, code.op("mul", index, _STRIDE))
