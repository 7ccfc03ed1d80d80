"""An operation that the kernels do on the host, as a JAX function that can be compiled, batched and differentiated."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.dtypes import canonicalize_dtype
from jax.experimental.buffer_callback import buffer_callback
from jax.sharding import PartitionSpec

from ptokit import arrays
from ptokit.arrays.jax_arrays import is_traced
from ptokit.dtypes import Array, DType
from ptokit.ops.derivatives import Library
from ptokit.ops.requests import Shape

Traced: TypeAlias = Any
Layout: TypeAlias = tuple[Shape, DType]

JAX = Library(
    where=jnp.where,
    moveaxis=jnp.moveaxis,
    take_along_axis=functools.partial(jnp.take_along_axis, mode="promise_in_bounds"),
    astype=jnp.astype,
    stop_gradient=jax.lax.stop_gradient,
)


class Operation(abc.ABC):
    """A function of x and other arguments, which are arrays, `Known` or None. Subclasses are frozen dataclasses."""

    per_row: ClassVar[int] = 0  # How many of the first others have an element for each row of x.

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_static(cls)

    @abc.abstractmethod
    def describe(self, x: Traced, *others: Any) -> Sequence[Layout]: ...

    @abc.abstractmethod
    def compute(self, batched: int, x: Array, *others: Any) -> Sequence[Array]:
        """The results on the host. They, x and the others that are per row have `batched` more axes in front."""

    def takes_batches(self, *others: Any) -> bool:
        return True

    @abc.abstractmethod
    def row_axes(self, x: Traced, *others: Any) -> tuple[int, int]:
        """How many of x's first axes only count rows, and where in the results those begin."""

    def differentiated(self, arguments: Sequence[Any], tangents: Sequence[Any]) -> tuple[Sequence[Traced], Traced]:
        """The results, and the change in the first. None stands for no change."""
        raise TypeError(f"{self} has no derivative")


@jax.tree_util.register_static
@dataclass(frozen=True)
class Known:
    """A small argument that is not traced. It stays on the host, where JAX cannot narrow its type."""

    data: bytes
    dtype: DType
    shape: Shape
    weak_type: bool  # It was a Python number.

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.frombuffer(self.data, self.dtype).reshape(self.shape)


def known_or_traced(value: Any, name: str) -> Any:
    if value is None or is_traced(value):
        return None if value is None else jnp.asarray(value)
    array = arrays.addressable(arrays.numbers(value, name))
    return Known(array.tobytes(), array.dtype, array.shape, type(value) in (int, float))


def as_operand(value: Any, name: str) -> Traced:
    """An array that JAX holds, of a type that the operators take."""
    operand = jnp.asarray(value if isinstance(value, jax.Array) or is_traced(value) else arrays.numbers(value, name))
    arrays.element_type(np.dtype(operand.dtype))
    return operand


@jax.jit  # type: ignore[untyped-decorator]
def run(operation: Operation, x: Traced, *others: Any) -> Any:
    """The results. On a mesh, each device works on its own rows."""
    sharding = jax.typeof(x).sharding
    mesh, (count, start) = sharding.mesh, operation.row_axes(x, *others)
    if mesh.empty or mesh.manual_axes:
        return differentiable(operation, x, *others)
    if mesh.explicit_axes:
        rows = tuple(sharding.spec)[:count]
    else:  # The compiler chooses the shardings later. Most often it is the first axis that is split.
        rows = (mesh.axis_names,) if count and x.shape[0] % mesh.size == 0 else ()
    specs = tuple(PartitionSpec(*rows if at <= operation.per_row else ()) for at in range(1 + len(others)))
    arguments = (x, *others)
    if mesh.explicit_axes:
        arguments = tuple(map(jax.reshard, arguments, [jax.NamedSharding(mesh, spec) for spec in specs]))
    if not any(rows):
        return differentiable(operation, *arguments)
    function, results = functools.partial(differentiable, operation), PartitionSpec(*(None,) * start, *rows)
    return jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=results)(*arguments)


def on_host(operation: Operation, x: Traced, *others: Any) -> tuple[Traced, ...]:
    """The results, which have no derivatives."""
    arguments = jax.lax.stop_gradient((x, *others))
    layouts = tuple(
        jax.ShapeDtypeStruct(shape, canonicalize_dtype(dtype)) for shape, dtype in operation.describe(x, *others)
    )
    fill = functools.partial(_fill, operation, x.ndim)
    results = jax.lax.platform_dependent(
        *arguments,
        cpu=buffer_callback(fill, layouts, vmap_method="expand_dims"),
        default=functools.partial(_through_copies, fill, layouts),
    )
    if (mesh := jax.typeof(x).sharding.mesh).explicit_axes:  # A callback's results are on no mesh.
        results = jax.reshard(results, jax.NamedSharding(mesh, PartitionSpec()))
    varying = {axis for leaf in jax.tree.leaves(arguments) for axis in jax.typeof(leaf).manual_axis_type.varying}
    return tuple(jax.lax.pcast(result, tuple(varying), to="varying") if varying else result for result in results)


def _fill(operation: Operation, rank: int, _: Any, results: Sequence[Any], *arguments: Any) -> None:
    """Works on XLA's own buffers, and calls nothing of JAX's, which could wait for the thread that it runs on.

    `rank` is that of x before vmap added axes.
    """
    outs, given = [*map(np.asarray, results)], [*map(_host_array, arguments)]
    if not outs[0].size:
        return
    if given[0].ndim == rank:
        for out, found in zip(outs, operation.compute(0, *given), strict=True):
            out[...] = found
        return
    batch = outs[0].shape[: given[0].ndim - rank]
    mapped = [at for at, argument in enumerate(arguments) if argument is not None and not isinstance(argument, Known)]
    shared = [at for at in mapped if at > operation.per_row]
    together = operation.takes_batches(*given[1:]) and all(set(given[at].shape[: len(batch)]) == {1} for at in shared)
    for at in mapped:
        given[at] = np.broadcast_to(given[at], (*batch, *given[at].shape[len(batch) :]))
    for item in [()] if together else np.ndindex(batch):
        parts = list(given)
        for at in mapped:
            parts[at] = given[at][(*((0,) * len(batch) if together and at in shared else item), ...)]
        for out, found in zip(outs, operation.compute(len(batch) - len(item), *parts), strict=True):
            out[item] = found


def _host_array(argument: Any) -> Any:
    return None if argument is None else np.asarray(argument)


def _through_copies(fill: Callable[..., None], layouts: Sequence[Any], x: Traced, *others: Any) -> Any:
    """For a device whose memory the host cannot read."""
    rank = x.ndim

    def copied(*arguments: Any) -> tuple[Array, ...]:
        batch = np.broadcast_shapes(*(leaf.shape[: arguments[0].ndim - rank] for leaf in jax.tree.leaves(arguments)))
        results = tuple(np.empty((*batch, *layout.shape), layout.dtype) for layout in layouts)
        fill(None, results, *arguments)
        return results

    return jax.pure_callback(copied, layouts, x, *others, vmap_method="expand_dims")


differentiable: Any = jax.custom_jvp(on_host, nondiff_argnums=(0,))


@functools.partial(differentiable.defjvp, symbolic_zeros=True)
def _with_tangents(operation: Operation, arguments: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    changes = [t if isinstance(t, jax.Array) and t.dtype != jax.dtypes.float0 else None for t in tangents]
    is_smooth = jnp.issubdtype(operation.describe(*arguments)[0][1], jnp.floating)
    if is_smooth and any(change is not None for change in changes):
        results, first = operation.differentiated(arguments, changes)
        return tuple(results), (first, *map(_no_change, results[1:]))
    results = on_host(operation, *arguments)
    return results, tuple(map(_no_change, results))


def _no_change(result: Traced) -> Any:
    return SymbolicZero(jax.typeof(result).to_tangent_aval())
