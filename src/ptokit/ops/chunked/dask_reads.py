"""Further copies of a Dask array's tasks, so that a later pass loads its chunks again and need not pin them.

dask.graph_manipulation.bind is meant for this, but it leaves the references inside `Task` objects unrenamed.
"""

from __future__ import annotations

from typing import Any

from dask._task_spec import convert_legacy_graph
from dask.core import flatten, toposort
from dask.task_spec import Alias, DataNode, Task, TaskRef

from ptokit.arrays import is_instance


class Reads:
    def __init__(self, x: Any) -> None:
        given = dict(x.__dask_graph__().cull(set(flatten(x.__dask_keys__()))))
        nodes = convert_legacy_graph(given)
        order = toposort(nodes, {key: node.dependencies & nodes.keys() for key, node in nodes.items()})
        fixed = _shuffled(nodes, order)
        self._nodes: dict[Any, Any] = {}
        for key in order:
            node = nodes[key]
            stored = isinstance(node, DataNode) or (isinstance(node, Alias) and node.target not in self._nodes)
            if not stored and key not in fixed:
                self._nodes[key] = node
        # What every read shares. The futures of a persisted array live as long as a graph holds them.
        self.shared = {key: nodes.get(key, value) for key, value in given.items() if key not in self._nodes}

    def key(self, key: Any, token: str) -> Any:
        """What a key of the array's is called in the copy that `token` names."""
        if key not in self._nodes:
            return key
        return (f"{key[0]}-{token}", *key[1:]) if isinstance(key, tuple) else f"{key}-{token}"

    def tasks(self, token: str, gate: Any) -> dict[Any, Any]:
        """A copy, none of which runs before the task `gate` has, if there is one."""
        copies = {}
        for key, node in self._nodes.items():
            renamed = {other: self.key(other, token) for other in node.dependencies if other in self._nodes}
            new = self.key(key, token)
            if renamed:
                copies[new] = node.substitute(renamed, key=new)
            else:
                copies[new] = Task(new, _first, node, gate and TaskRef(gate), _data_producer=node.data_producer)
        return copies


def _first(value: Any, _: Any) -> Any:
    return value


def _shuffled(nodes: dict[Any, Any], order: list[Any]) -> set[Any]:
    """The outputs of peer-to-peer shuffles, which a cluster can run only once, and all that leads to them."""
    barriers = {key for key in order if is_instance(nodes[key], "distributed.shuffle._core", "P2PBarrierTask")}
    fixed = {key for key in order if not barriers.isdisjoint(nodes[key].dependencies)}
    for key in reversed(order):
        if key in fixed:
            fixed |= nodes[key].dependencies
    return fixed
