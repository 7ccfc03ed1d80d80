"""Sort rows that one core holds on chip. The results are gathered there too, since a2a3's MGATHER is a scalar loop."""

import ptokit.lang as pto
from ptokit.dtypes import F32, I16
from ptokit.selection.contract import keys_of
from ptokit.selection.targets.ascend.scores import labels_in, small_order, sorted_records, stable_order
from ptokit.selection.targets.ascend.sizes import Spec
from ptokit.selection.targets.ascend.tasks import SLOTS, Task, tasks
from ptokit.selection.targets.ascend.teams import team_of


def _best(spec: Spec, task: Task) -> None:
    elements = task.row.values(spec.block)
    if spec.order.dtype == I16 and spec.order.descending:  # Each is exact in float32, and so its own score.
        columns = labels_in(sorted_records(elements.astype(F32), task.k))
    else:
        columns = stable_order(spec.order, keys_of(spec.narrow_order, elements), task.k)
    if spec.by_position:
        columns = columns[small_order(columns, task.k)]
    task.put(0, elements[columns], columns)


def _ranks(spec: Spec, task: Task) -> None:
    elements = task.row.values(spec.block)
    keys = keys_of(spec.narrow_order, elements)
    nans = (keys == spec.order.last).sum() if spec.counts_nans else 0
    ascending = stable_order(spec.order, keys, task.row.length)
    for slot in range(0, task.slots, SLOTS):
        columns = ascending[task.rank_tile(slot, min(SLOTS, task.slots - slot), nans)]
        task.put(slot, elements[columns], columns)


@pto.kernel
def merge_sort(
    values: pto.Tensor, indices: pto.Tensor, x: pto.Tensor, given: pto.Tensor, spec: pto.Const[Spec]
) -> None:
    """Sort each row, and write its best k or its ranks."""
    for task in tasks(spec, team_of(shared=False), values, indices, x, given):
        if spec.nans is not None:
            _ranks(spec, task)
        elif task.row.length:
            _best(spec, task)
        task.pad()
