"""Rows that need only be copied: in order, in just the opposite one, or a few stretches at a time."""

import ptokit.lang as pto
from ptokit.dtypes import I32, I64
from ptokit.selection.contract import Order, keys_of, order_of
from ptokit.selection.rows import Row, share, undefined
from ptokit.selection.targets.cpu.outputs import Outputs

_GLANCE = 32  # Steps, which are enough to turn most rows away.
_CHUNK = 4096
_MOST_RUNS = 256
_SHORTEST_RUNS = 128  # On average. Shorter ones are sorted sooner than they are merged.
_START, _STOP, _KEY = range(3)


def find_runs(order: Order, row: Row, runs: pto.Tile) -> int:
    """How many runs of rising keys there are, whose starts it lists. -1 if each key falls, and 0 if many do."""
    steps, falls, is_listed = 0, 0, True
    runs[_START, 0] = 0
    while steps < row.length - 1:
        count = min(_CHUNK if steps else _GLANCE, row.length - 1 - steps)
        earlier, later = (keys_of(order, row.load(steps + ahead, count, _CHUNK)) for ahead in (0, 1))
        found = pto.arange_like(earlier)[later < earlier]
        is_listed = is_listed and falls + found.valid_cols < min((steps + count) // _SHORTEST_RUNS + 5, _MOST_RUNS)
        if is_listed:
            for at in range(found.valid_cols):
                runs[_START, falls + at + 1] = steps + found[0, at] + 1
        elif falls + found.valid_cols < steps + count:
            return 0
        steps, falls = steps + count, falls + found.valid_cols
    return -1 if 0 < falls == steps else falls + 1


def _key_at(order: Order, row: Row, column: int) -> int:
    return int(keys_of(order, row.load(column, 1, 1))[0, 0])


def _two_least(runs: pto.Tile, count: int) -> tuple[int, int]:
    """Of two runs or more, those whose next keys come first and second."""
    least, second = 0, 1
    for run in range(1, count):
        if runs[_KEY, run] < runs[_KEY, least]:
            least, second = run, least
        elif runs[_KEY, run] < runs[_KEY, second]:
            second = run
    return least, second


def stretches_of(order: Order, row: Row) -> tuple[pto.Tile, int, int]:
    """Merge the runs, each time taking all from one that comes before the next key of any other.

    Return each stretch's start and stop, how many there are, and their direction. There are none if they are many.
    """
    runs, ends = pto.Tile(I64, (3, _MOST_RUNS)), pto.Tile(I64, (2, 4 * _MOST_RUNS))
    left, count = find_runs(order, row, runs), 0
    direction, most = -1 if left < 0 else 1, 4 * abs(left)
    left = abs(left)
    for run in range(left):
        runs[_STOP, run] = runs[_START, run + 1] if run + 1 < left else row.length
        runs[_KEY, run] = _key_at(order, row, runs[_START, run])
    while left and count < most:
        run, other = _two_least(runs, left) if left > 1 else (0, 0)
        start, stop = runs[_START, run], runs[_STOP, run]
        low, high = start + 1 if left > 1 else stop, stop
        while low < high:
            middle = (low + high) >> 1
            key = _key_at(order, row, middle)
            comes_before = key < runs[_KEY, other] or (key == runs[_KEY, other] and run < other)
            low, high = (middle + 1, high) if comes_before else (low, middle)
        ends[_START, count], ends[_STOP, count], count = start, low, count + 1
        if low < stop:
            runs[_START, run], runs[_KEY, run] = low, _key_at(order, row, low)
        else:
            left -= 1
            for later in range(run, left):
                for field in (_START, _STOP, _KEY):
                    runs[field, later] = runs[field, later + 1]
    return ends, 0 if left else count, direction


def _copy_along(outputs: Outputs, row: Row, direction: int, offset: int, first: int, stop: int) -> None:
    """Fill those slots from `first` to `stop` that are a stretch's, whose own start at `offset`."""
    stop = min(stop, offset + row.length)
    for slot in range(max(first, offset), stop, _CHUNK):
        count = min(_CHUNK, stop - slot)
        start = slot - offset if direction > 0 else row.length - (slot - offset) - count
        part, columns = row.part(start, start + count), pto.arange_like(undefined(I32, _CHUNK, count))
        if outputs.values.shape[2] and direction > 0:
            outputs.put_values(slot, part.values(_CHUNK))
        elif outputs.values.shape[2]:
            outputs.put_values(slot, part.gather(count - 1 - columns))
        outputs.put_indices(slot, part, columns * direction + (0 if direction > 0 else count - 1))


def sort_if_in_stretches(order: Order, outputs: Outputs, row: Row, first: int, stop: int) -> bool:
    """Fill some slots of the sorted row, if it is of this kind. It is not empty."""
    (ends, count, direction), slot = stretches_of(order, row), 0
    for number in range(count):
        stretch = row.part(ends[_START, number], ends[_STOP, number])
        _copy_along(outputs, stretch, direction, slot, first, stop)
        slot += stretch.length
    return count > 0


@pto.kernel
def count_runs(counts: pto.Tensor, x: pto.Tensor, descending: pto.Const[bool]) -> None:
    """`find_runs` in each core's share of a row's steps."""
    (first, stop), runs = share(x.shape[0] - 1), pto.Tile(I64, (1, _MOST_RUNS))
    counts[pto.core_id()] = find_runs(order_of(x.dtype, descending), Row(x).part(first, stop + 1), runs)


@pto.kernel
def copy_row(values: pto.Tensor, indices: pto.Tensor, x: pto.Tensor, direction: int) -> None:
    outputs = Outputs(values, indices, (0, 0))
    _copy_along(outputs, Row(x), direction, 0, *share(max(values.shape[2], indices.shape[2])))
