"""Who takes a call of a median, a quantile or a percentile: torch, JAX, the array's own class, or the kernels."""

from __future__ import annotations

from typing import Any

from ptokit import arrays
from ptokit.arrays import tensors
from ptokit.arrays.jax_arrays import is_traced
from ptokit.numpy import handover
from ptokit.ops.quantiles.reduction import NO_VALUE, of_adapted


def reduce(name: str, a: Any, axis: Any, out: Any, keepdims: Any, **quantile: Any) -> Any:
    """NumPy's function of that name. A quantile or a percentile also has `q`, `method` and `weights`."""
    keepdims = keepdims is not NO_VALUE and bool(keepdims)
    if tensors.needs_custom_op(a, *quantile.values()):
        from ptokit.ops.torch.statistics import dispatch_statistic

        return dispatch_statistic(name, a, axis, out, keepdims, quantile)
    if tensors.in_compiled_region():
        from ptokit.arrays import uncompiled

        return uncompiled.call(reduce, name, a, axis, out, keepdims, **quantile)
    if tensors.is_tensor(a):  # Torch is not watching it, or it would have needed the custom op.
        return of_adapted(name, tensors.adapt(a, "a"), axis, out, keepdims, quantile)
    if is_traced(a, *quantile.values()):
        from ptokit.ops.jax import statistics

        if out is not None:
            raise TypeError("a result that JAX traces cannot go to out=; leave it out")
        return statistics.reduce(name, a, axis, keepdims, quantile)
    if handover.has_own_rules(a):
        return handover.whole(name, a, axis=axis, out=out, keepdims=keepdims, **quantile)
    return of_adapted(name, arrays.adapt_in_place(a, "a"), axis, out, keepdims, quantile)
