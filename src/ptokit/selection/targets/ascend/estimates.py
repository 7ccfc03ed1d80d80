"""A plan's cycles: how often its kernel's slowest core does each kind of step, times what such a step takes.

Only the counting is written here. What the steps take is in `cycles.json`, which `tools/fit_ascend_cycles.py` fits to
profiles of the kernels themselves on float32. Other types differ in their passes and rounds, which are counted.
"""

import functools
import json
import math
from importlib import resources
from typing import NamedTuple

from ptokit.dtypes import is_float
from ptokit.isa.costs import COSTS
from ptokit.isa.families.global_indexed import ELEMENT_COSTS
from ptokit.selection.plans import Best, Problem
from ptokit.selection.radix import most_rounds
from ptokit.selection.targets.ascend import direct, run_merge, running, search, teams
from ptokit.selection.targets.ascend.launch import spec_for, target_of
from ptokit.selection.targets.ascend.scores import RUN, padded_size, snug_size
from ptokit.selection.targets.ascend.sizes import CHUNK

_CROWDED_BITS = 5  # Of a float key's leading bits, about so many tell few keys apart.
_CROWD = 16  # The floats that share a top byte with the k-th best are taken to be this many times k.


class Steps(NamedTuple):
    """What a core does for each of its rows."""

    rows: int
    counts: dict[str, float]
    delay: float  # Cycles that the profiled runs lack: of crowded or strided transfers, and of gathers.


@functools.cache
def _fitted() -> dict[str, dict[str, float]]:
    text = resources.files(__package__).joinpath("cycles.json").read_text("utf-8")
    table: dict[str, dict[str, float]] = json.loads(text)
    return table


def kind_of(route: str, problem: Problem) -> str:
    return f"{route} {problem.target} {'best' if isinstance(problem.goal, Best) else 'ranks'}"


def cycles(route: str, problem: Problem, steps: Steps) -> float:
    each = _fitted()[kind_of(route, problem)]
    return steps.rows * (steps.delay + sum(each[name] * steps.counts[name] for name in each))


def _steps(problem: Problem, at_once: int, team: int, loaded: float, stored: float, **counts: float) -> Steps:
    """For a core that loads so many elements of each row, and stores so many results."""
    costs, size = COSTS[target_of(problem)], problem.dtype.itemsize
    slowest = max(
        costs["GM.shared"].per_unit * at_once * team * size, costs["GM.burst"].per_unit * problem.side_by_side
    )
    delay = loaded * max(slowest - costs["GM>Vec"].per_unit * size, 0)
    delay += 2 * stored * problem.side_by_side * costs["GM.burst"].per_unit
    return Steps(math.ceil(problem.rows / at_once), {"row": 1, **counts}, delay)


def _sorting(count: int) -> float:
    """The records that a sort on chip moves, over all of its levels."""
    return padded_size(count) * (1 + math.ceil(math.log2(padded_size(count) / RUN) / 2))


def _passes(problem: Problem) -> int:
    """Of a sort. Floats are taken not to reach both ends of their range, and integers to do so, as hashes do."""
    return max(problem.dtype.itemsize // 2 - is_float(problem.dtype), 1)


def merge_sort(problem: Problem, cores: int) -> Steps:
    n, k = problem.n, problem.results
    sorting = _passes(problem) * _sorting(n) + spec_for(problem).by_position * _sorting(k)
    return _steps(problem, cores, 1, n, k, elements=n, sorting=sorting, results=k)


def short_rows(problem: Problem, cores: int, tiles: int) -> Steps:
    """A tile of the mean height stands for a row here."""
    height = problem.rows / tiles
    by_tile, results = problem._replace(outer=1, inner=tiles, side_by_side=False), height * problem.results
    sorting = height * (_passes(problem) + spec_for(problem).by_position)
    return _steps(by_tile, cores, 1, height * problem.n, results, sorting=sorting, results=results)


def repeated_argmax(problem: Problem, cores: int, tiles: int) -> Steps:
    height, n, k = problem.rows / tiles, problem.n, problem.results
    by_tile = problem._replace(outer=1, inner=tiles, side_by_side=False)
    counts = {"searches": k, "rows": height, "elements": height * n, "searched": height * n * k}
    return _steps(by_tile, cores, 1, height * n, height * k, results=height * k, **counts)


def block_merge(problem: Problem, at_once: int, team: int, block: int) -> Steps:
    def first_share(count: int) -> int:
        return count // (team * block) * block + min(count % (team * block), block)

    n, k, size, best = problem.n, problem.results, problem.dtype.itemsize, isinstance(problem.goal, Best)
    by_position, earlier = spec_for(problem).by_position, _passes(problem) - 1
    passes = [(n, n)] * earlier + [(n, k if best else n)] + [(k, k)] * by_position
    counts = dict.fromkeys(("sorting", "merges", "searches", "merged"), 0.0)
    for count, keep in passes:
        blocks, rest = divmod(first_share(count), block)
        counts["sorting"] += blocks * _sorting(block) + (rest and _sorting(rest))
        run = block
        while run < count:
            merges, parts = run_merge.shares_of(team, run, count, keep)
            tasks = math.ceil(merges * parts / team)
            counts["merges"] += tasks
            counts["searches"] += tasks * (parts > 1)
            counts["merged"] += tasks * min(keep, min(4 * min(run, keep), count) / parts)
            run *= 4
    own, results = first_share(n), first_share(k)
    steps = _steps(problem, at_once, team, own * (1 + (size >= 4)), results, elements=own, results=results, **counts)
    # After the first pass, elements and positions come by MGATHER, a word at a time.
    gathered = earlier * own + (earlier > 0 or by_position) * results
    position = element = ELEMENT_COSTS.on(target_of(problem)).per_unit
    if problem.target == "a2a3":  # There a short row passes through the chip, at about a cycle for each window.
        element = min(element, math.ceil(n * max(size // 4, 1) / CHUNK))
        position = min(position, math.ceil(n / CHUNK))
    return steps._replace(delay=steps.delay + gathered * (position + max(size // 4, 1) * element))


def radix_select(problem: Problem, at_once: int, team: int, resident: bool) -> Steps:
    spec, n, k = spec_for(problem), min(teams.segment_length(problem.n, team), problem.n), problem.results
    best, rounds = isinstance(problem.goal, Best), most_rounds(search.word_order(spec), spec.digit_bits)
    searches, kept = (1, k * n / problem.n) if best else (k, 0)
    # A segment is counted whole until the bucket's keys are few enough to pack.
    whole = (math.log2(max(n / search.POOL, 1)) + _CROWDED_BITS * is_float(problem.dtype)) / spec.digit_bits
    packs = n > search.POOL and (rounds - math.ceil(whole)) * spec.digit_bits >= search.PACKING_BITS
    counted = searches * n * (math.ceil(whole) if packs else rounds)
    listed = searches * packs * n + (n if best else searches * min(n, CHUNK))
    counts: dict[str, float] = {
        "rounds": searches * rounds,
        "lines": searches * rounds * (team - 1),
        "counted": counted,
        "listed": listed,
    }
    counts |= {"elements": n, "kept": kept, "sorting": (best and not spec.by_position) * _passes(problem) * _sorting(k)}
    loaded = n * (1 + best) + (not resident) * (counted + searches * (1 + packs) * n)
    if spec.is_long:  # Making the high words about doubles a pass, and a team searches the low words too.
        counts = {name: 2 * count if team > 1 or name != "rounds" else count for name, count in counts.items()}
        counts["sorting"] /= 2
    return _steps(problem, at_once, team, loaded, kept if spec.by_position else k, **counts)


def direct_radix(problem: Problem, cores: int) -> Steps:
    """Each round leaves a 256th of the bucket, which ends the search once the sort has room for it."""
    n, k, by_position = problem.n, problem.results, spec_for(problem).by_position
    spare = 0 if by_position else snug_size(k) - k
    rounds = 1 + (min(n, _CROWD * k) - k > spare) + (min(n, _CROWD * k) / 256 > spare)
    loaded = n * (1 + rounds * (n > direct.WIDTH))
    counts = {"rounds": rounds, "counted": rounds * n, "elements": n, "reloaded": loaded - n}
    sorting = (not by_position) * _sorting(k) * snug_size(k) / padded_size(k)
    return _steps(problem, cores, 1, loaded, k, results=k, sorting=sorting, **counts)


def running_threshold(problem: Problem, at_once: int, team: int, shared: bool) -> Steps:
    k, n = problem.results, min(teams.segment_length(problem.n, team), problem.n)
    full, counts = running.sort_size(k), dict.fromkeys(("elements", "cuts", "sorting"), 0.0)
    for length in (n, min(team * min(k, n), problem.n))[: 1 + shared]:
        # The threshold stays put between cuts, so each cut lets the part that is read grow by the same factor.
        cuts = max(math.log(length / full) / math.log(full / k), 0)
        counts["elements"] += length
        counts["cuts"] += 1 + math.ceil(cuts)
        counts["sorting"] += _sorting(min(length, full)) + math.floor(cuts) * _sorting(full)
        counts["sorting"] += (cuts > 0) * _sorting(math.ceil(k * (full / k) ** (cuts % 1)))
    counts["sorting"] = _passes(problem) * counts["sorting"] + spec_for(problem).by_position * _sorting(k)
    return _steps(problem, at_once, team, n, k, results=k, **counts)
