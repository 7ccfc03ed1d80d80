"""Copies of a Dask array's tasks, one for each read, so that a later read loads its chunks again and need not pin them.

dask.graph_manipulation.bind is meant for this, but it leaves the references inside `Task` objects unrenamed.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import dask.core
from dask.base import get_annotations, tokenize
from dask.blockwise import optimize_blockwise
from dask.task_spec import Alias, DataNode, GraphNode, Task, TaskRef


class Reads:
    """It holds the array's graph, which also keeps the futures of a persisted array alive."""

    def __init__(self, x: Any) -> None:
        self._name, self._numblocks = x.name, x.numblocks
        # Dask would not fuse the copies in this way, since it does not see them as elementwise.
        self._graph = optimize_blockwise(x.__dask_graph__(), keys=[x.name])
        self._gates: dict[str, str | None] = {}  # By the token of each copy.

    def __getstate__(self) -> dict[str, Any]:
        """Without the cached properties, which have an entry for each task."""
        return {name: value for name, value in vars(self).items() if not hasattr(Reads, name)}

    def add(self, gate: str | None) -> str:
        """Add a copy, none of which runs before the task `gate` has, if there is one. Returns its token."""
        token = tokenize(self._name, gate)
        self._gates[token] = gate
        return token

    def annotations(self) -> dict[str, Any]:
        """For a layer with these tasks and others: a copy has its original's if there are any, else those in force."""
        in_force = dict(get_annotations())
        kinds = {kind for layer in self._graph.layers.values() for kind in layer.annotations or ()}
        if not kinds:
            return in_force
        return {kind: functools.partial(self._annotation, kind, in_force) for kind in {*kinds, *in_force}}

    def chunk_key(self, block: tuple[int, ...], token: str) -> Any:
        """The key of one of the array's chunks in a copy."""
        key = (self._name, *block)
        return _new_key(key, token) if key in self._repeated else key

    @functools.cached_property
    def _nodes(self) -> dict[Any, GraphNode]:
        """All that the array's chunks need, except futures, which the cluster has already."""
        chunks = set(itertools.product([self._name], *map(range, self._numblocks)))
        graph = {key: value for layer in self._graph.cull(chunks).layers.values() for key, value in layer.items()}
        nodes = {key: _as_node(key, value, graph) for key, value in graph.items()}
        return {key: node for key, node in nodes.items() if key not in node.dependencies}

    @functools.cached_property
    def _repeated(self) -> set[Any]:
        """The keys that each read makes anew. The others keep their names, and so all reads share them."""
        once = _run_once(self._nodes)
        tasks = {key: node for key, node in self._nodes.items() if key not in once and not isinstance(node, DataNode)}
        return {key for key, node in tasks.items() if not _only_names_another(node, tasks)}

    @functools.cached_property
    def _annotated(self) -> dict[Any, tuple[Any, Mapping[str, Any]]]:
        """For each copy of a task that has annotations, the original's key and those."""
        return {
            _new_key(key, token) if key in self._repeated else key: (key, layer.annotations)
            for layer in self._graph.layers.values()
            if layer.annotations
            for key, token in itertools.product(layer.get_output_keys(), self._gates)
        }

    def _annotation(self, kind: str, in_force: Mapping[str, Any], key: Any) -> Any:
        """Dask takes None for a task without this kind of annotation."""
        original, annotations = self._annotated.get(key, (key, in_force))
        value = annotations.get(kind)
        return value(original) if callable(value) else value

    @functools.cached_property
    def stand_alone(self) -> bool:
        """Whether each chunk is made by one task, which has no annotations and needs only data that the graph holds."""
        if any(layer.annotations for layer in self._graph.layers.values()):
            return False
        chunks = [key for key in self._repeated if isinstance(key, tuple) and key[0] == self._name]
        inputs = {other for key in chunks for other in self._nodes[key].dependencies}
        only_chunks = len(chunks) == len(self._repeated) == math.prod(self._numblocks)
        return only_chunks and all(isinstance(self._nodes.get(other), DataNode) for other in inputs)

    def shared_tasks(self) -> Iterator[GraphNode]:
        """Those that are in no copy."""
        repeated = self._repeated
        return (node.substitute({}, key=key) for key, node in self._nodes.items() if key not in repeated)

    def copy(self, token: str) -> Iterator[GraphNode]:
        repeated = self._repeated
        for key, node in self._nodes.items():
            if key not in repeated:
                continue
            if inputs := {other: _new_key(other, token) for other in node.dependencies if other in repeated}:
                yield node.substitute(inputs, key=_new_key(key, token))
            else:
                yield self._gated(_new_key(key, token), token, node.data_producer, _first, node)

    def together(self, key: Any, blocks: Sequence[tuple[int, ...]], token: str, in_turn: bool) -> GraphNode:
        """In place of their tasks in a copy, one that gives chunks that `stand_alone`: a list, or else `in_turn`."""
        nodes = [self._nodes[self._name, *block] for block in blocks]
        if not in_turn:
            return self._gated(key, token, nodes[0].data_producer, _all_but_last, *nodes)
        inputs = list({other for node in nodes for other in node.dependencies})
        return self._gated(key, token, False, functools.partial(_InTurn, nodes, inputs), *map(TaskRef, inputs))

    def _gated(self, key: Any, token: str, loads: bool, function: Callable[..., Any], *inputs: Any) -> GraphNode:
        gate = self._gates[token]
        return (_Loading if loads else Task)(key, function, *inputs, gate and TaskRef(gate))


class _InTurn:
    """Chunks that are each loaded only when their turn comes."""

    def __init__(self, nodes: Sequence[GraphNode], inputs: Sequence[Any], *values: Any) -> None:
        self._nodes, self._known = nodes, dict(zip(inputs, values[:-1], strict=True))

    def __iter__(self) -> Iterator[Any]:
        return (node(self._known) for node in self._nodes)


class _Loading(Task):
    """A task that loads data. A cluster starts one only when a worker is ready to use the result."""

    __slots__ = ()

    @property
    def data_producer(self) -> bool:
        return True


def _new_key(key: Any, token: str) -> Any:
    return (f"{key[0]}-{token}", *key[1:]) if isinstance(key, tuple) else f"{key}-{token}"


def _first(value: Any, _: Any) -> Any:
    return value


def _all_but_last(*values: Any) -> list[Any]:
    return list(values[:-1])


def _as_node(key: Any, value: Any, graph: Mapping[Any, Any]) -> GraphNode:
    """A graph may also hold bare data, futures, and tasks written as tuples, lists or keys."""
    if isinstance(value, GraphNode):
        return Alias(key, value.target) if isinstance(value, Alias) else value
    inputs = tuple(dask.core.get_dependencies(graph, task=value))
    if not inputs and not dask.core.istask(value):
        return DataNode(key, value)
    if isinstance(value, str | tuple) and inputs == (value,):
        return Alias(key, value)
    return Task(key, functools.partial(_run_tuple, key, value, inputs), *map(TaskRef, inputs))


def _run_tuple(key: Any, task: Any, inputs: Sequence[Any], *values: Any) -> Any:
    known = {name: DataNode(name, value) for name, value in zip(inputs, values, strict=True)}
    return dask.core.get(known | {key: task}, [key])[0]


def _only_names_another(node: GraphNode, nodes: Mapping[Any, GraphNode]) -> bool:
    """Whether it is an alias, at any remove, of something that is not among the nodes."""
    while isinstance(node, Alias):
        if node.target not in nodes:
            return True
        node = nodes[node.target]
    return False


def _run_once(nodes: Mapping[Any, GraphNode]) -> set[Any]:
    """The outputs of peer-to-peer shuffles, and all that leads to them.

    A cluster knows a shuffle by the key of its barrier, which therefore blocks fusion, as fusing would rename it.
    """
    barriers = {key for key, node in nodes.items() if node.block_fusion}
    pending = [key for key, node in nodes.items() if not barriers.isdisjoint(node.dependencies)]
    found = set(pending)
    while pending:
        if (node := nodes.get(pending.pop())) is not None:
            pending += node.dependencies - found
            found |= node.dependencies
    return found
