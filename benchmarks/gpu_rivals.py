"""Other libraries' ways to do a case on a GPU. Each gives a call whose first result is the values, or None."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from workloads import QUANTILES, Case

Call = Callable[[], Any]


def _torch(case: Case, x: torch.Tensor) -> Call:
    if case.call == "quantile":
        q = x.new_tensor(QUANTILES)
        return lambda: (x.quantile(q),)
    if case.call == "sort":
        return lambda: x.sort(stable=True)
    if case.call == "kthvalue":
        return lambda: x.kthvalue(case.k)
    return lambda: x.topk(case.k, largest=case.call == "topk")


def _flashinfer(case: Case, x: torch.Tensor) -> Call | None:
    top_k = importlib.import_module("flashinfer").top_k
    return (lambda: top_k(x, case.k, sorted=True)) if case.call == "topk" else None


def _cub_top_k(case: Case, x: torch.Tensor) -> Call | None:
    """cuda.compute has no top-k, but FlashInfer can be made to call DeviceBatchedTopK. That leaves results unsorted."""
    module = importlib.import_module("flashinfer.topk")
    if case.call != "topk" or not module.can_use_cub_topk("cub", x, 0, False):
        return None
    return lambda: module.top_k(x, case.k)


def _cub_sort(case: Case, x: torch.Tensor) -> Call | None:
    """Sorts each row with its positions. Everything is allocated beforehand."""
    compute, n = importlib.import_module("cuda.compute"), x.shape[-1]
    if case.call == "quantile" or x.ndim == 1:  # A segmented sort would give one long row a single block.
        return None
    positions = torch.arange(n, dtype=torch.int32, device=x.device).repeat(len(x))
    values, indices, offsets = (
        torch.empty_like(x),
        torch.empty_like(positions),
        torch.arange(len(x) + 1).to(x.device) * n,
    )
    arrays = {"d_in_keys": x.view(-1), "d_out_keys": values.view(-1), "d_in_values": positions, "d_out_values": indices}
    arrays |= {"start_offsets_in": offsets[:-1], "end_offsets_in": offsets[1:]}
    order = compute.SortOrder.DESCENDING if case.call == "topk" else compute.SortOrder.ASCENDING
    sort, sizes = compute.make_segmented_sort(**arrays, order=order), {"num_items": x.numel(), "num_segments": len(x)}
    storage = x.new_empty(sort(temp_storage=None, **arrays, **sizes), dtype=torch.uint8)
    wanted = values[:, case.k - 1] if case.call == "kthvalue" else values[:, : case.k or n]

    def call() -> Any:
        sort(temp_storage=storage, **arrays, **sizes, stream=torch.cuda.current_stream())
        return (wanted,)

    return call


class Rival(NamedTuple):
    prepare: Callable[[Case, torch.Tensor], Call | None]
    environment: tuple[tuple[str, str], ...] = ()
    sorts: bool = True


RIVALS = {
    "torch": Rival(_torch),
    "flashinfer": Rival(_flashinfer),
    "cub-top-k": Rival(_cub_top_k, (("FLASHINFER_TOPK_ALGO", "cub"),), sorts=False),
    "cub-sort": Rival(_cub_sort),
}
