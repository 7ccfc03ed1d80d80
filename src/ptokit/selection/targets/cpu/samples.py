"""A sample of a long row's keys, for the routes that plan on the host from one."""

import numpy as np

import ptokit.lang as pto
from ptokit.backends.device import Device
from ptokit.dtypes import BOOL, I64, Array
from ptokit.selection import band
from ptokit.selection.contract import keys_of, order_of
from ptokit.selection.layouts import PLAIN, Layout
from ptokit.selection.plans import NO_INDICES, Job, Problem, Ranks
from ptokit.selection.rows import row_of, share
from ptokit.selection.targets.cpu.long_ranks import rank_plan
from ptokit.selection.targets.cpu.sizes import cores_for

_SPOTS = 1024


@pto.kernel
def sample_keys(
    sample: pto.Tensor, kept: pto.Tensor | None, x: pto.Tensor, marks: pto.Tensor | None, fragments: pto.Tensor | None
) -> None:
    """With marks, `kept` gets whether each key's element takes part."""
    row, (first, stop) = row_of(x, marks, fragments), share(sample.shape[0])
    for start in range(first, stop, _SPOTS):
        count = min(_SPOTS, stop - start)
        spots = band.jittered(start, count, row.length // sample.shape[0], _SPOTS, I64)
        pto.store(sample[start : start + count], keys_of(order_of(x.dtype), row.gather(spots)))
        if kept is not None:
            pto.store(kept[start : start + count], row.present_at(spots))


def sample_size(n: int) -> int:
    return min(int(n ** (2 / 3)) // 3 + 1, n)


def sample_of(device: Device, source: Array, size: int, threads: int, layout: Layout = PLAIN) -> Array:
    """Ascending keys from so many places all along a row, but for those where the element is missing."""
    sample = np.empty(size, order_of(source.dtype).key_type)
    kept = None if layout.marks is None else np.empty(size, BOOL)
    device.launch(sample_keys, cores_for(64 * size, size, threads), sample, kept, source, *layout)
    return sample if kept is None else sample[kept]


def keys_at(device: Device, keys: Array, ranks: list[int]) -> list[int]:
    goal, values = Ranks(len(ranks), with_indices=False), np.empty((1, 1, len(ranks)), keys.dtype)
    job = Job(goal, values, NO_INDICES, keys[None, None], np.array([[ranks]], I64))
    rank_plan(Problem(goal, 1, 1, keys.size, keys.dtype, 1)).run(device, job)
    return values.ravel().tolist()
