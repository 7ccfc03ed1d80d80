"""How an atomic store or scatter combines a new value with the one in memory."""

from collections.abc import Iterator

import numpy as np

from ptokit.dtypes import BF16, F16, F32, FLOATS, I8, I16, I32, INTEGERS, U32, Array, DType, is_float
from ptokit.errors import Fault
from ptokit.ir import Expr, maximum, minimum
from ptokit.isa.enums import ScatterAtomicOp
from ptokit.isa.numerics import exact, formats

_CHIP_TYPES = (I8, I16, I32, U32, F16, BF16, F32)
ATOMIC_TYPES = f"Atomics take integers and 16- to 64-bit floats; on the chips, {', '.join(map(str, _CHIP_TYPES))}."


def check_atomic(op: ScatterAtomicOp, dtype: DType, target: str | None) -> None:
    allowed = _CHIP_TYPES if target else INTEGERS + FLOATS
    if op is not ScatterAtomicOp.NONE and dtype not in allowed:
        raise Fault(f"atomics on {target or 'any target'} take {', '.join(map(str, allowed))}, not {dtype}")
    if target == "a2a3" and op in (ScatterAtomicOp.Max, ScatterAtomicOp.Min):
        raise Fault(f"a2a3 has no atomic {op.name}; reduce within one core, or use target a5")


@np.errstate(all="ignore")
def combined(op: ScatterAtomicOp, old: Array, new: Array) -> Array:
    if op is ScatterAtomicOp.Add:
        return exact.canonical(old + new) if is_float(old.dtype) else old + new
    largest = op is ScatterAtomicOp.Max
    wins = new > old if largest else new < old
    if not is_float(old.dtype):
        return np.where(wins, new, old)
    wins |= np.isnan(old) | ((new == old) & (np.signbit(old) == largest))
    return exact.canonical(np.where(wins, new, old))


def combined_lane(op: ScatterAtomicOp, old: Expr, new: Expr, dtype: DType) -> Expr:
    if op is ScatterAtomicOp.NONE:
        return new
    if op is ScatterAtomicOp.Add:
        total = formats.widen(old, dtype) + formats.widen(new, dtype)
        return formats.narrow(total, dtype) if is_float(dtype) else total
    largest = op is ScatterAtomicOp.Max
    keys = (formats.order_key(lane, dtype, largest) for lane in (old, new))
    return formats.from_order_key(maximum(*keys) if largest else minimum(*keys), dtype, largest)


def turns(positions: Array) -> Iterator[Array]:
    """Split updates into rounds in which no position repeats, so that NumPy can apply a round at once.

    The first has the indices of each position's first occurrence, the next those of each second, and so on.
    """
    order = np.argsort(positions, kind="stable")
    ordered = positions[order]
    occurrence = np.arange(order.size) - np.searchsorted(ordered, ordered)
    by_turn = order[np.argsort(occurrence, kind="stable")]
    yield from np.split(by_turn, np.cumsum(np.bincount(occurrence))[:-1])
