"""What may happen to a value as it leaves an Acc tile: a scale, then a ReLU, then a conversion."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from ptokit.dtypes import BF16, F16, F32, I8, I16, I32, U8, U32, U64, Array, DType, is_float
from ptokit.errors import Fault
from ptokit.ir import COL, Buffer, Condition, Expr, Tile, TileType, apply, load, select
from ptokit.isa.enums import ReluPreMode
from ptokit.isa.examples import Given
from ptokit.isa.families.shared.operands import at_least, need_type, on_targets
from ptokit.isa.model import Data, Form, Kind, Operand, Option
from ptokit.isa.numerics import exact, formats
from ptokit.isa.traits import Trait

RELU = Option("relu", ReluPreMode, ReluPreMode.NoRelu, implied=True)
CONVERTS = "The types match, except that a float32 Acc tile may be rounded to float16 or bfloat16. relu needs Acc."
_SCALED = (I8, U8, I16, F16, BF16, F32)
_SCALES = (
    "An int32 or float32 element is converted to float32 and multiplied by the scale; after the ReLU, if any, the "
    "product is rounded to nearest even, and saturated if dst holds integers."
)


def check_drain(dst: Buffer, src: Tile, relu: ReluPreMode, target: str | None, **others: Any) -> None:
    if relu is ReluPreMode.NormalRelu and src.loc is not TileType.Acc:
        raise Fault("relu= applies only to values that leave an Acc tile; use TRELU")
    if "fp" in others:
        need_type("A _FP instruction", "fp", others["fp"], (U64,) if target else (U64, F32), target)
    if "fp" in others or "pre_quant" in others:
        if dst.dtype not in _SCALED:
            raise Fault(f"a scaled move gives {', '.join(map(str, _SCALED))}, not {dst.dtype}")
    elif dst.dtype != src.dtype and not (src.loc is TileType.Acc and src.dtype == F32 and dst.dtype in (F16, BF16)):
        raise Fault(f"{dst.name} holds {dst.dtype} but {src.name} holds {src.dtype}; convert with TCVT first")


def scales_cover(cols: Expr, fp: Tile | None = None, **others: Any) -> Iterator[Condition]:
    if fp is not None:
        yield at_least(fp, 1, cols)


def drained(values: Array, dtype: DType, relu: ReluPreMode, pre_quant: Any = None, fp: Data | None = None) -> Array:
    if fp is not None:
        pre_quant = fp.read(1, values.shape[1])
        pre_quant = pre_quant.astype(U32).view(F32) if fp.dtype == U64 else pre_quant
    if pre_quant is None and relu is ReluPreMode.NoRelu and values.dtype == dtype:
        return values
    if pre_quant is not None:
        values = values.astype(F32) * pre_quant
    if relu is ReluPreMode.NormalRelu:
        values = np.where(values <= 0, np.zeros_like(values), values)
    if is_float(dtype):
        return exact.to_float(values, dtype)
    limits = np.iinfo(dtype)
    whole: Array = np.nan_to_num(np.rint(values)).clip(limits.min, limits.max) if is_float(values.dtype) else values
    return whole.astype(dtype)


def drained_lane(
    value: Expr, dst: Buffer, src: Tile, relu: ReluPreMode, pre_quant: Expr | None = None, fp: Tile | None = None
) -> Expr:
    if fp is not None:
        pre_quant = load(fp, 0, COL).convert(U32).bitcast(F32) if fp.dtype == U64 else load(fp, 0, COL)
    elif pre_quant is not None:
        pre_quant = formats.scalar_as(pre_quant, F32)
    elif relu is ReluPreMode.NoRelu and src.dtype == dst.dtype:
        return value
    if pre_quant is not None:
        value = value.convert(F32) * pre_quant
    if relu is ReluPreMode.NormalRelu:
        value = select(value <= 0, 0, value)
    if is_float(dst.dtype):
        return formats.narrow(value, dst.dtype)
    return apply("rint", value).convert(dst.dtype) if is_float(value.dtype) else value


def with_scaled_forms(form: Form) -> tuple[Form, ...]:
    """A move whose first operands are dst and src, its form with one scale, and its _FP form."""
    dst, src, *rest = form.operands
    reachable = tuple(loc for loc in dst.locations if loc in (TileType.Vec, TileType.Mat))

    def scaled(name: str, scale: Operand, value: Any, how: str, *rulings: str) -> Form:
        return dataclasses.replace(
            form,
            name=name,
            summary=f"{form.name} from an Acc tile, quantising by {how}.",
            operands=(dst._replace(locations=reachable), src._replace(locations=(TileType.Acc,)), scale, *rest),
            template=(*form.template[:2], *["fp"] * (scale.name == "fp"), *form.template[2:]),
            types=on_targets((I32, F32)),
            constraints=(
                *(line for line in form.constraints if line != CONVERTS),
                f"dst holds {', '.join(map(str, _SCALED))}.",
            ),
            rulings=(*form.rulings, _SCALES, *rulings),
            example={**form.example, "dst": form.example.get("dst", Given(dtype=I8)), scale.name: value},
        )

    return (
        form,
        scaled(form.name, Operand("pre_quant", Kind.SCALAR, dtype=F32), 2.5, "one float32 scale"),
        scaled(
            f"{form.name}_FP",
            Operand("fp", locations=(TileType.Scaling,)),
            Given([[2, 10]] if Trait.WINDOW in form.traits else [[1, 2, 4, 10]], F32),
            "a scale for each column",
            "fp is one row of uint64 with a float32 in each low half, or without a target a row of float32.",
        ),
    )
