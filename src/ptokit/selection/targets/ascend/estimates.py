"""The cycles that each kernel takes on its slowest core, for the planner to compare."""

import math
from collections.abc import Callable

from ptokit.selection.plans import Best, Problem
from ptokit.selection.targets.ascend import radix, run_merge, running, short_rows, teams
from ptokit.selection.targets.ascend.launch import results_of, spec_for
from ptokit.selection.targets.ascend.prices import Prices

# Of a float key's leading bits, about so many tell few keys apart: most data has few exponents.
_CROWDED_BITS = 5


def _prices(problem: Problem, cores: int) -> Prices:
    return Prices(spec_for(problem), cores, problem.side_by_side)


def _chunks(step: Callable[[float], float], count: float, chunk: int) -> float:
    """A step for each chunk of `count` elements."""
    whole, rest = divmod(count, chunk)
    return whole * step(chunk) + (step(rest) if rest else 0)


def _segment(n: int, team: int) -> int:
    return min(teams.step(teams.Team(True, team, 0, 0, 1), n), n)


def _rounds(problem: Problem, at_once: int) -> int:
    return math.ceil(problem.rows / at_once)


def merge_sort(problem: Problem, cores: int) -> float:
    p, n, count = _prices(problem, cores), problem.n, results_of(problem)
    best, block = isinstance(problem.goal, Best), p.spec.block
    row = p.read_keys(n) + p.order(n, count if best else n, block) + p.spec.words * p.gather(count) + p.write(count)
    if p.spec.by_position:
        row += p.small_order(count, count, block) + p.gather(count)
    if not best:
        row += p.transfer("GM>Vec", 4 * count) + p.gather(count) + p.spec.counts_nans * p.survey(n)
    return p.columns(n) + _rounds(problem, cores) * row


def tiled_rows(problem: Problem, cores: int, tiles: int, height: int, width: int, across: bool) -> float:
    p, size, count = _prices(problem, cores), height * width, results_of(problem)

    def move(path: str, length: int, itemsize: int) -> float:
        if across:
            return p.transfer(path, height * length * itemsize, length) + p.vector("TTRANS", height * length)
        return p.transfer(path, height * length * itemsize)

    tile = move("GM>Vec", problem.n, problem.dtype.itemsize) + p.vector("TFILLPAD", short_rows.TILE)
    tile += p.split(size) + p.keys(size) + p.at_most(size) + p.vector("Vec>Vec TANDS TROWMAX TSELS TANDS", size)
    tile += p.order(size, size, short_rows.TILE, width) + p.gather(size) + p.split(size)
    tile += move("Vec>GM", count, problem.dtype.itemsize) + p.spec.with_indices * move("Vec>GM", count, 8)
    if p.spec.by_position:
        tile += p.small_order(size, size, short_rows.TILE, width) + p.gather(size)
    if p.spec.nans is not None:
        tile += p.vector("TFILLPAD", short_rows.TILE) + p.vector("TANDS TOR TGATHER", size)
    if p.spec.counts_nans:
        tile += p.vector("TANDS TMAXS TMINS TSUBS TCMPS TSEL", size) + p.vector("TROWSUM TROWEXPAND", size, height)
    return p.columns(size) + math.ceil(tiles / cores) * tile


def _merge_level(p: Prices, team: int, n: int, run: int, keep: int) -> float:
    groups, size = math.ceil(n / (4 * run)), min(4 * run, n, keep)
    parts, lists = run_merge.parts_for(team, groups, size), min(math.ceil(n / run), 4)
    window = min(run_merge.WINDOW, keep)
    # A part's records lie evenly in all lists, though the first `keep` of the result come from only their heads.
    wanted = min(size, min(lists * min(run, keep), n) / parts)
    step = lists * p.transfer("GM>Vec", 8 * window) + p.each("TMRGSORT", lists * window) + p.statements(200)
    task = (math.ceil(wanted / (lists * window)) + (lists - 1) / 2) * step + p.transfer("Vec>GM", 8 * wanted)
    if parts > 1:
        probes = max(math.log2(min(run, keep) / run_merge.WINDOW), 0) + 1
        task += (
            2 * (lists - 1) * (probes * p.transfer("GM>Vec", 4) + p.transfer("GM>Vec", 8 * window) + p.statements(100))
        )
    return math.ceil(groups * parts / team) * task + p.each("SYNCALL")


def block_merge(problem: Problem, at_once: int, team: int, block: int) -> float:
    p, n, count = _prices(problem, at_once * team), problem.n, results_of(problem)
    spec, best, barrier = p.spec, isinstance(problem.goal, Best), p.each("SYNCALL")

    def in_blocks(step: Callable[[float], float], total: int) -> float:
        """The first member's share of the blocks."""
        turns, rest = divmod(total, team * block)
        return _chunks(step, turns * block + min(rest, block), block)

    def one_pass(fetch: Callable[[float], float], total: int, keep: int) -> float:
        def sort(size: float) -> float:
            kept = min(keep, size)
            return fetch(size) + p.scores(size) + p.records(size, kept, spec.block) + p.transfer("Vec>GM", 8 * kept)

        cycles, run = in_blocks(sort, total) + barrier, block
        while run < n:
            cycles, run = cycles + (_merge_level(p, team, total, run, keep) if run < total else barrier), 4 * run
        return cycles

    def gathered_keys(size: float) -> float:
        """With the trip of the positions through memory that comes before."""
        trip = p.transfer("GM>Vec", 12 * size) + p.transfer("Vec>GM", 4 * size)
        return trip + (spec.words + 1) * p.gather_from_memory(size) + p.keys(size)

    def write(size: float) -> float:
        gathers = 0 if best and p.passes == 1 and not spec.by_position else spec.words + 1
        return (
            p.transfer("GM>Vec", 8 * size) + gathers * p.gather_from_memory(size) + 2 * p.scores(size) + p.write(size)
        )

    keep = count if best else n
    row = one_pass(p.read_keys, n, keep if p.passes == 1 else n) + in_blocks(write, count)
    row += (p.passes - 1) * (one_pass(gathered_keys, n, keep) + barrier)
    if spec.word_bits == 32 or spec.counts_nans:
        row += in_blocks(lambda size: p.read_keys(size) + p.survey(size), n) + spec.words * p.exchange(team, folds=2)
    if spec.by_position:
        row += one_pass(lambda size: p.transfer("GM>Vec", 4 * size), count, count) + barrier
    if at_once > 1 and spec.word_bits == 32:  # The barriers of the passes that a row turns out not to need.
        row += (2 * spec.words - p.passes) * (2 + max(math.ceil(math.log(n / block, 4)), 0)) * barrier
    return p.columns(block) + _rounds(problem, at_once) * (row + barrier) - barrier


def radix_select(problem: Problem, at_once: int, team: int, resident: bool, shared: bool) -> float:
    p, count = _prices(problem, at_once * team), results_of(problem)
    n, spec, bits = _segment(problem.n, team), p.spec, radix.DIGIT_BITS[p.spec.target]

    def streamed(size: float) -> float:
        return p.read_keys(size) + p.a5 * p.vector("TXORS", size)

    def each_chunk(step: Callable[[float], float]) -> float:
        return _chunks(
            lambda size: (p.vector("Vec>Vec", size) if resident else streamed(size)) + step(size), n, radix.CHUNK
        )

    def counted(size: float) -> float:
        if p.a5:
            return p.each("THISTOGRAM", size) + p.statements(60)
        return ((1 << bits) - 1) * (p.vector("TMAXS TMINS TSUBS TROWSUM", size) + p.vector("Vec>Vec", 1))

    # Rounds read the whole segment until its survivors are few enough to pack.
    rounds = spec.word_bits // bits
    needed = math.ceil((math.log2(max(n / radix.POOL, 1)) + _CROWDED_BITS * bool(spec.infinity)) / bits)
    packs = n > radix.POOL and (rounds - needed) * bits >= radix.PACKING_BITS
    select = rounds * (p.statements(40 + 20 * bits) + shared * p.exchange(team, 1 << bits)) + shared * p.exchange(team)
    select += (needed if packs else rounds) * each_chunk(counted)
    if packs:
        select += each_chunk(p.matching) + p.gather(radix.POOL / 2) + (rounds - needed) * counted(radix.POOL / 2)

    row = _chunks(lambda size: streamed(size) + p.survey(size), n, radix.CHUNK) + shared * p.exchange(team, folds=2)
    if not isinstance(problem.goal, Best):
        search = each_chunk(lambda size: p.vector("TCMPS TEXPANDS TSELS TROWSUM", size)) / (
            1 if n <= radix.CHUNK else 2
        )
        row += count * (select + search + p.matching(min(n, radix.CHUNK)) + p.load(1) + p.write(1))
        return _rounds(problem, at_once) * row

    def extract(size: float) -> float:
        kept = count * size / problem.n
        stores = p.write(kept) if spec.by_position else 2 * p.transfer("Vec>GM", 4 * kept)
        return p.matching(size) + min(kept, 1) * (p.load(size) + p.split(size) + p.gather(kept) + stores)

    row += select + each_chunk(extract)
    if not spec.by_position:
        row += shared * p.each("SYNCALL") + 2 * (p.transfer("GM>Vec", 4 * count) + p.gather(count)) + p.keys(count)
        row += p.columns(count) + p.order(count, count, spec.block) + p.write(count)
    return _rounds(problem, at_once) * row


def _running_best(p: Prices, n: int, k: int) -> float:
    """After the first sort, about k elements pass each time that the part read grows e-fold."""
    full = running.sort_size(k)
    first, rest = min(n, full), max(n - full, 0)

    def cut(size: float) -> float:
        return p.keys(size) + p.order(size, min(k, size), running.POOL) + 2 * p.gather(k) + p.statements(100)

    def append(size: float) -> float:
        return p.gather(size) * (1 if p.a5 else 3) + p.vector("Vec>Vec " * (4 if p.a5 else 12), size)

    cycles = p.read_keys(first) + p.matching(first) + append(first) + cut(first)
    if rest:
        # The threshold stays put between cuts, so each cut lets the row grow by the same factor.
        cuts = math.log(n / full) / math.log(full / k)
        chunks = math.ceil(rest / running.CHUNK) + (full * running.GROWTH < min(rest, running.CHUNK))
        passing = min(cuts * (full - k), k * rest / full)
        listed = chunks if p.a5 else min(chunks, passing)
        size = rest / chunks
        cycles += chunks * (p.read_keys(size) + (not p.a5) * p.vector("TROWMIN", size) + p.statements(40))
        cycles += listed * p.matching(size) + min(chunks, passing) * append(passing / chunks)
        cycles += math.floor(cuts) * cut(full) + cut(min(k * (full / k) ** (cuts % 1), full))
    return cycles


def running_threshold(problem: Problem, at_once: int, team: int, shared: bool) -> float:
    p, k, n = _prices(problem, at_once * team), results_of(problem), _segment(problem.n, team)
    row = _running_best(p, n, k) + p.write(k) + p.spec.by_position * p.small_order(k, k, running.POOL)
    if shared:
        lists = Prices(p.spec, at_once, strided=False)
        row += 2 * p.transfer("Vec>GM", 4 * min(k, n)) + p.each("SYNCALL") + p.gather_from_memory(k)
        row += _running_best(lists, min(team * min(k, n), problem.n), k)
    return p.columns(running.sort_size(k)) + _rounds(problem, at_once) * row
