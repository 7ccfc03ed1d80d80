"""Do some work on arrays of torch, CuPy or JAX, with that library's memory and on its stream."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ptokit.arrays.gpu import described, empty_beside, working_beside
from ptokit.backends.cuda import staging
from ptokit.backends.cuda.scripts import Form, Work, script_for
from ptokit.device_arrays import library_of
from ptokit.dtypes import U8
from ptokit.ops.gpu import shortcuts
from ptokit.selection.rows import device_rows


def run(work: Work, x: Any, axis: int, *others: Any) -> list[Any]:
    """The work's results. It gets x as rows along an axis, and the other inputs as they are; those may be NumPy's.

    Torch and CuPy reuse memory in stream order, so arrays may be dropped while launches still wait to use them.
    """
    with working_beside(x):
        source = described(x, "x")
        forms = work.results(Form(source.dtype, source.shape, source.strides))
        if not math.prod(forms[0].shape):
            return [empty_beside(x, form.shape, form.dtype) for form in forms]
        if library_of(x) == "jax":
            from ptokit.ops.jax import on_gpu

            return on_gpu.run(work, source.device, x, *others)
        if device_rows(source, axis) is None:
            source = described(x.reshape(-1).reshape(source.shape), "x")
        inputs = [source, *(a if type(a) is np.ndarray else described(a, "an argument") for a in others)]
        with staging.queue_for(inputs) as queue:
            placed = [staging.uploaded(queue, [a])[0] if isinstance(a, np.ndarray) else a for a in inputs]
            script = script_for(work, tuple(Form(a.dtype, a.shape, a.strides) for a in placed), source.device)
            results = [empty_beside(x, form.shape, form.dtype) for form in forms]
            workspace = [empty_beside(x, (script.workspace_bytes,), U8)] if script.workspace_bytes else []
            made = [described(array, "a result") for array in (*results, *workspace)]
            script.run(queue.stream, [array.address for array in (*placed, *made)])
            if any(array.foreign for array in placed):
                queue.synchronise()
    shortcuts.note(script, placed, results)
    return results
