"""Merge sorted runs of records that lie in global memory, four at a time, with a team of cores."""

import ptokit.lang as pto
from ptokit.dtypes import F32, U32
from ptokit.selection.rows import undefined
from ptokit.selection.targets.ascend.scores import FILLER
from ptokit.selection.targets.ascend.teams import Team

WINDOW = 1024  # The records of each list that are on chip at once.
SHORTEST_PART = 4096  # Of a merge that several cores share. Finding a part's ends takes six binary searches.
_LISTS = (0, 1, 2, 3)


def _score(source: pto.Tensor, at: int) -> float:
    """Through a tile, since the scalar pipe's cache does not see what other cores write."""
    return float(pto.load(source[2 * at : 2 * at + 1], 1)[0, 0])


def _first_at_most(source: pto.Tensor, low: int, high: int, pivot: float) -> int:
    """A binary search, whose last steps are on chip."""
    while high - low > WINDOW:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if _score(source, middle) > pivot else (low, middle)
    if low < high:
        first, rest = low, pto.load(source[2 * low : 2 * high], 2 * WINDOW)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if rest[0, 2 * (middle - first)] > pivot else (low, middle)
    return low


def _ends(source: pto.Tensor, start: int, run: int, stop: int, keep: int, part: int, parts: int) -> pto.Tile:
    """Where each list's share of a part starts, and in the row below where it stops.

    The first list is cut evenly, and the others where their scores stop exceeding the one at that cut.
    """
    ends = pto.Tile(U32, (2, 4))
    for end in range(2):
        before = part + end  # The parts before this cut.
        place = start + min(keep, run, stop - start) * before // parts
        ends[end, 0] = place
        pivot = _score(source, place) if 0 < before < parts else 0.0
        for number in range(1, 4):
            low = min(start + number * run, stop)
            high = min(low + min(keep, run), stop) if before else low
            ends[end, number] = _first_at_most(source, low, high, pivot) if before < parts else high
    return ends


def _window(source: pto.Tensor, start: int, stop: int) -> pto.Tile:
    """A list's next records. One that is used up gets a filler, which a merge never reaches."""
    if start < stop:
        return pto.load(source[2 * start : 2 * min(start + WINDOW, stop)], 2 * WINDOW)
    return pto.full_like(undefined(F32, 2 * WINDOW, 2), FILLER)


def _stream(target: pto.Tensor, at: int, stop: int, source: pto.Tensor, ends: pto.Tile) -> None:
    """Each step merges until one list's window is used up, since that list's next record may come before the rest."""
    while at < stop:
        a, b, c, d = [_window(source, ends[0, number], ends[1, number]) for number in _LISTS]
        merged = undefined(F32, 8 * WINDOW, a.valid_cols + b.valid_cols + c.valid_cols + d.valid_cols)
        executed, count = pto.Tile(U32, (1, 4)), 0
        pto.TMRGSORT(merged, executed, a, b, c, d, exhausted=True)
        for number in range(len(_LISTS)):
            taken = executed[0, number]
            ends[0, number], count = ends[0, number] + taken, count + taken
        merged.set_valid(1, 2 * min(count, stop - at))
        pto.store(target[2 * at : 2 * at + merged.valid_cols], merged)
        at += count


def shares_of(members: int, run: int, count: int, keep: int) -> tuple[int, int]:
    """How many merges a level has, and how many cores share each."""
    merges = (count + 4 * run - 1) // (4 * run)
    return merges, max(min(members // max(merges, 1), min(4 * run, count, keep) // SHORTEST_PART), 1)


def merge_level(team: Team, target: pto.Tensor, source: pto.Tensor, run: int, count: int, keep: int) -> None:
    """Merge each four runs of `run` among `count` records. Only the first `keep` of any run are read or written."""
    merges, parts = shares_of(team.size, run, count, keep)
    for task in range(team.member, merges * parts, team.size):
        start, part = task // parts * 4 * run, task % parts
        ends = _ends(source, start, run, count, keep, part, parts)
        at = stop = start
        for number in range(len(_LISTS)):
            first = min(start + number * run, count)
            at, stop = at + ends[0, number] - first, stop + ends[1, number] - first
        _stream(target, at, min(stop, start + keep), source, ends)
