"""A layer of a Dask graph whose tasks are made only when the graph is run."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, KeysView, Mapping
from typing import Any

from dask.highlevelgraph import Layer
from dask.task_spec import GraphNode

Maker = Callable[[], Iterable[GraphNode]]


class LazyLayer(Layer):
    """Building or pickling one costs nothing for each chunk.

    Without `annotations` it has those that are in force, as any layer does.
    """

    has_legacy_tasks = False

    def __init__(self, *makers: Maker, annotations: Mapping[str, Any] | None = None) -> None:
        super().__init__(annotations)
        self._makers = makers

    @functools.cached_property
    def _tasks(self) -> dict[Any, GraphNode]:
        return {task.key: task for make in self._makers for task in make()}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_tasks"}

    def is_materialized(self) -> bool:
        return "_tasks" in vars(self)

    def get_output_keys(self) -> KeysView[Any]:
        return self._tasks.keys()

    def __getitem__(self, key: Any) -> GraphNode:
        return self._tasks[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._tasks)

    def __len__(self) -> int:
        return len(self._tasks)
