"""How work is shared among cores."""

from ptokit.dtypes import Array

# Waking another thread costs about as much as reading this many elements.
GRAIN = 1 << 16
# More tasks than threads lets a thread that starts late, or is held up, take fewer of them.
TASKS_PER_CORE = 8


def cores_for(work: int, pieces: int, cores: int) -> int:
    """The cores to launch for `work`, counted in elements read, that can be cut into `pieces`."""
    return 1 if cores == 1 or work < 2 * GRAIN else max(min(work // GRAIN, pieces, cores * TASKS_PER_CORE), 1)


def segments_for(rows: int, n: int, cores: int, shortest: int = GRAIN) -> int:
    """How many pieces to cut each row into, so that few rows still keep every core busy."""
    wanted = 1 if rows % cores == 0 or rows >= 4 * cores else cores
    return max(min(wanted, n // shortest), 1)


def places(counts: Array) -> Array:
    """Where each segment's share of each class starts, given counts whose last axes are (segment, class)."""
    by_class = counts.swapaxes(-1, -2)
    ends = by_class.reshape(*counts.shape[:-2], -1).cumsum(-1).reshape(by_class.shape)
    return (ends - by_class).swapaxes(-1, -2)
