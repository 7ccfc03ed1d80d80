"""Run one instruction as a real kernel: load its tiles from arrays, call it, and store its results."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import ptokit.lang as pto
from ptokit.dtypes import Array, DType, is_float

_SLOTS = 8
_THROUGH_MAT = (pto.TileType.Left, pto.TileType.Right, pto.TileType.Bias, pto.TileType.Scaling)


@dataclass(eq=False)
class Staged:
    """A tile operand. Give one object twice to make two operands the same tile.

    The tile is loaded from `before` and afterwards stored into `after`, each at its top left. During the call
    its valid region is `valid`, by default the shape of the first of those. `shape` is its physical shape, by
    default just large enough.
    """

    before: Array | None = None
    after: Array | None = None
    valid: tuple[int, int] | None = None
    shape: tuple[int, int] | None = None
    loc: pto.TileType = pto.TileType.Vec
    layout: pto.BLayout | None = None
    pad: pto.PadValue = pto.PadValue.Null


class RunTime(NamedTuple):
    """A scalar operand that the kernel reads from memory, where a bare number is a constant."""

    value: Any


class _Tile(NamedTuple):
    dtype: DType
    shape: tuple[int, int]
    valid: tuple[int, int]
    options: tuple[tuple[str, Any], ...]
    loc: pto.TileType
    loads: tuple[tuple[int, tuple[int, int]], ...]  # A tensor's slot and its shape.
    stores: tuple[tuple[int, tuple[int, int]], ...]


def _filled(loc: pto.TileType, source: pto.Tensor, shape: tuple[int, int]) -> pto.Tile:
    tile = pto.Tile(source.dtype, shape, loc=loc)
    _load(tile, source, shape)
    return tile


def _load(tile: pto.Tile, source: pto.Tensor, shape: tuple[int, int]) -> None:
    tile.set_valid(*shape)
    if tile.loc in _THROUGH_MAT:
        staging = pto.Tile(tile.dtype, tile.shape, loc=pto.TileType.Mat)
        staging.set_valid(*shape)
        pto.TLOAD(staging, source)
        pto.TMOV(tile, staging)
    else:
        pto.TLOAD(tile, source)


@pto.kernel
def _call(
    t0: pto.Tensor, t1: pto.Tensor, t2: pto.Tensor, t3: pto.Tensor, t4: pto.Tensor, t5: pto.Tensor, t6: pto.Tensor,
    t7: pto.Tensor, name: pto.Const, plans: pto.Const, operands: pto.Const, options: pto.Const,
) -> None:  # fmt: skip
    tensors = (t0, t1, t2, t3, t4, t5, t6, t7)
    tiles = [pto.Tile(plan.dtype, plan.shape, loc=plan.loc, **dict(plan.options)) for plan in plans]
    for tile, plan in zip(tiles, plans, strict=True):
        if len(plan.loads) == 2:
            (left, left_shape), (right, right_shape) = plan.loads
            tile.set_valid(left_shape[0], right_shape[1])
            a = _filled(pto.TileType.Left, tensors[left], left_shape)
            pto.TMATMUL(tile, a, _filled(pto.TileType.Right, tensors[right], right_shape))
        elif plan.loads:
            _load(tile, tensors[plan.loads[0][0]], plan.loads[0][1])
        tile.set_valid(*plan.valid)
    arguments = []
    for kind, which in operands:
        if kind == "tile":
            arguments.append(tiles[which])
        elif kind == "constant":
            arguments.append(which)
        else:
            arguments.append(tensors[which] if kind == "view" else tensors[which][0])
    getattr(pto, name)(*arguments, **dict(options))
    for tile, plan in zip(tiles, plans, strict=True):
        for slot, shape in plan.stores:
            tile.set_valid(*shape)
            pto.TSTORE(tensors[slot], tile)


def _factors(values: Array) -> tuple[Array, Array]:
    """Two matrices whose product is `values`, since only a product can reach an Acc tile. Floats must be finite."""
    if is_float(values.dtype):
        return np.eye(len(values), dtype=values.dtype), values
    half = np.dtype(f"{values.dtype.kind}2")
    low = values.astype(half)
    high = ((values - low) >> 16).astype(half)
    weights = np.kron([1, 1 << 14, 1 << 14, 1 << 14, 1 << 14], np.eye(len(values)))
    return weights.astype(half), np.vstack([low, high, high, high, high])


def run_instruction(name: str, *operands: Any, backend: str, target: str | None = None, **options: Any) -> None:
    """An operand is a `Staged` tile, an array in global memory, a `RunTime` scalar or a constant."""
    tensors: list[Array] = []

    def slot(array: Array) -> tuple[int, Any]:
        tensors.append(array)
        return len(tensors) - 1, array.shape

    def plan(tile: Staged) -> _Tile:
        arrays = [array for array in (tile.before, tile.after) if array is not None]
        valid = tile.valid or arrays[0].shape
        shape = tile.shape or tuple(np.max([(1, 1), valid, *(array.shape for array in arrays)], axis=0).tolist())
        sources = () if tile.before is None else _factors(tile.before) if tile.loc is pto.TileType.Acc else arrays[:1]
        stores = () if tile.after is None else (slot(tile.after),)
        settings = (("layout", tile.layout), ("pad", tile.pad))
        return _Tile(arrays[0].dtype, shape, valid, settings, tile.loc, tuple(map(slot, sources)), stores)

    tiles = list(dict.fromkeys(operand for operand in operands if isinstance(operand, Staged)))

    def refer(operand: Any) -> tuple[str, Any]:
        if isinstance(operand, Staged):
            return "tile", tiles.index(operand)
        if isinstance(operand, RunTime):
            return "element", slot(np.array([operand.value]))[0]
        return ("view", slot(operand)[0]) if isinstance(operand, np.ndarray) else ("constant", operand)

    plans, references = tuple(map(plan, tiles)), tuple(map(refer, operands))
    spare = [np.empty(0, np.uint8)] * (_SLOTS - len(tensors))
    _call.run(*tensors, *spare, name, plans, references, tuple(options.items()), backend=backend, target=target)
