"""The partitions as a torch custom op."""

from __future__ import annotations

from typing import Any

import torch
from numpy.lib.array_utils import normalize_axis_index

from ptokit.arrays import tensors
from ptokit.numpy import partitioning
from ptokit.ops import requests
from ptokit.ops.requests import Request, Shape
from ptokit.ops.torch.custom_ops import Results, Tensor, as_integer, as_tensor
from ptokit.ops.torch.operators import SelectionOp
from ptokit.ops.torch.statistics import numbers_of


class _Partition(SelectionOp):
    def request(self, shape: Shape, options: dict[str, Any]) -> Request:
        axis = options["axis"]  # A partition has the shape of a sort, but needs an axis that exists.
        return requests.sort(shape, None if axis is None else normalize_axis_index(axis, len(shape)), False)

    def compute(self, x: Tensor, options: dict[str, Any]) -> Results:
        source, kth = tensors.adapt(x, "a").on_host("a"), numbers_of(options["kth"], "kth")
        return tuple(map(tensors.from_numpy, partitioning.of_adapted(source, kth, options["axis"], True, True)))

    def batch(self, x: Tensor, options: dict[str, Any], batched: set[str]) -> Results:
        return self.one_by_one(x, options, batched) if batched else super().batch(x, options, batched)


_Partition("partition", "(Tensor x, Tensor kth, int? axis) -> (Tensor, Tensor)")


def dispatch_partition(name: str, a: Tensor, kth: Any, axis: Any) -> Tensor:
    axis = None if axis is None else as_integer("axis", axis)
    return torch.ops.ptokit.partition.default(a, as_tensor(kth, "kth"), axis)[int(name == "argpartition")]
