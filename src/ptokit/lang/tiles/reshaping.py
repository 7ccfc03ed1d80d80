"""`view.reshape(...)`: other axes over the same elements of a tensor."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ptokit import ir
from ptokit.dtypes import F64
from ptokit.errors import Fault
from ptokit.lang import scalars
from ptokit.lang.builder import Builder


def _shared_start(old: Sequence[ir.Expr], new: Sequence[ir.Expr]) -> int:
    pairs = list(zip(old, new, strict=False))
    return next((at for at, (a, b) in enumerate(pairs) if a is not b), len(pairs))


def _product(lengths: Sequence[ir.Expr]) -> ir.Expr:
    return math.prod(lengths, start=ir.ONE)


def _lengths(builder: Builder, view: ir.View, total: ir.Expr, given: list[ir.Expr]) -> list[ir.Expr]:
    """The lengths with their -1 worked out, checked to hold `total` elements."""
    missing = ir.const(-1)
    if given.count(missing) > 1:
        raise Fault("only one length of a reshape can be -1")
    for length in given:
        if length is not missing:
            builder.check(length >= 0, "a reshape cannot have a length of {}; give it 0 or more", length)
    known = _product([length for length in given if length is not missing])
    if missing in given:
        rest = builder.name("length", total if known is ir.ONE else total // ir.maximum(known, 1))
        given = [rest if length is missing else length for length in given]
    # The test in floats catches a product that wraps round to the right number.
    fits = _product(given).eq(total)
    if sum(not length.is_const for length in given) > 1:
        fits &= math.prod(length.convert(F64) for length in given) <= total.convert(F64) * 2.0
    message = f"{{}} elements of {view.name} cannot be reshaped into axes that hold {{}}; make the lengths agree"
    builder.check(fits, message, total, _product(given))
    return given


def reshape(view: ir.View, builder: Builder, *shape: Any) -> ir.View:
    """Axes that keep their length at either end stay as they are. Those between are joined, and then split."""
    sides = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple | list) else shape
    new = [scalars.integer(side, "a length") for side in sides]
    old = list(zip(view.axes, view.shape, map(view.step, range(len(view.axes))), strict=True))
    head = _shared_start(view.shape, new)
    tail = _shared_start(view.shape[head:][::-1], new[head:][::-1])
    between = [part for part in old[head : len(old) - tail] if part[0] is not None and part[1] is not ir.ONE]
    total = _product([length for _, length, _ in old[head : len(old) - tail]])
    lengths = _lengths(builder, view, total, [builder.name("length", side) for side in new[head : len(new) - tail]])

    stride = view.tensor.stride
    axis, _, step = between[-1] if between else (None, ir.ONE, ir.ONE)
    span = stride(axis) * step
    for outer, length, outer_step in reversed(between):
        message = (
            f"this view of {view.name} has gaps or is transposed, so a reshape cannot join its axis of {{}} to the "
            "next without moving data; load it as it is, or reshape a view of whole rows"
        )
        builder.check((length <= 1) | total.eq(0) | (stride(outer) * outer_step).eq(span), message, length)
        span = span * length

    split = [(axis, length, step * _product(lengths[at + 1 :])) for at, length in enumerate(lengths)]
    reshaped = view.along([*old[:head], *split, *old[len(old) - tail :]])
    return reshaped._replace(joined=view.joined or len(between) > 1)
