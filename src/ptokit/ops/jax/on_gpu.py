"""A script as a computation of JAX's, which lends it buffers and XLA's stream. JAX's arrays may not be written to."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.buffer_callback import buffer_callback

from ptokit.backends.cuda.scripts import Form, Script, Work, script_for
from ptokit.device_arrays import from_dlpack
from ptokit.dtypes import U8


def run(work: Work, ordinal: int, x: Any, *others: Any) -> list[Any]:
    """In JAX's 64-bit mode. A callback's buffers are dense, whatever the layout of the arrays."""
    inputs = [x, *(jnp.asarray(other, device=x.device) for other in others)]
    script = script_for(work, tuple(Form.dense(array.shape, array.dtype) for array in inputs), ordinal)
    return list(_computed(script, *inputs))


@functools.partial(jax.jit, static_argnums=0)
def _computed(script: Script, *inputs: Any) -> Any:
    def launch(context: Any, made: list[Any], *given: Any) -> None:
        script.run(context.stream, [from_dlpack(buffer, "a buffer").address for buffer in (*given, *made)])

    forms = [*script.results, Form.dense((max(script.workspace_bytes, 1),), U8)]
    return buffer_callback(launch, [jax.ShapeDtypeStruct(form.shape, form.dtype) for form in forms])(*inputs)[:-1]
