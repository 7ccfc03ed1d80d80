"""The cycles of the steps that the routes are made of, from the timing model's costs.

Each is a closed form of what one core does, on keys without long ties.
"""

import functools
import math

from ptokit.isa import INSTRUCTIONS
from ptokit.isa.costs import COSTS, LIKE_MULS, REPEAT_BYTES, Cost, Costs
from ptokit.isa.families.arithmetic import VEC_FILL_COSTS
from ptokit.isa.families.generate import SCALAR_COUNT_COSTS
from ptokit.isa.families.global_indexed import ELEMENT_COSTS
from ptokit.isa.families.records import FIRST_MERGE_COSTS
from ptokit.selection.targets.ascend import records, teams, tiles
from ptokit.selection.targets.ascend.spec import Spec

_LANES = REPEAT_BYTES // 4
_FLOAT64_KEYS = "TANDS TOR TCMPS TSELS TCMPS TCMPS TSEL TSELS TSELS TXORS TSHRS TXOR TANDS TXOR"


@functools.cache
def _costs(target: str) -> dict[str, Cost]:
    """By name: the paths, each instruction's first form with fixed costs, and the other cases that the routes meet."""
    fixed = {name: forms[0].costs for name, forms in INSTRUCTIONS.items()}
    _, by_pattern, by_comparison = (form.costs for form in INSTRUCTIONS["TGATHER"])
    fixed |= {"TGATHER.pattern": by_pattern, "TGATHER.compare": by_comparison, "TCI.scalar": SCALAR_COUNT_COSTS}
    fixed |= {"TMRGSORT": INSTRUCTIONS["TMRGSORT"][1].costs, "TMRGSORT.runs_of_32": FIRST_MERGE_COSTS}
    fixed |= {"TFILLPAD": LIKE_MULS, "TEXPANDS": VEC_FILL_COSTS, "MGATHER": ELEMENT_COSTS}
    declared = {name: getattr(costs, target) for name, costs in fixed.items() if isinstance(costs, Costs)}
    return COSTS[target] | declared


@functools.cache
def _summed(target: str, names: str) -> tuple[float, float, float]:
    costs = [_costs(target)[name] for name in names.split()]
    return sum(c.startup for c in costs), sum(c.per_unit for c in costs), sum(c.per_row for c in costs)


class Prices:
    """For one kernel on so many cores. `strided` says that a row's elements are not neighbours in memory."""

    def __init__(self, spec: Spec, cores: int, strided: bool) -> None:
        self.spec, self.cores, self.strided, self._costs = spec, cores, strided, _costs(spec.target)
        self.a5 = spec.target == "a5"

    def each(self, name: str, units: float = 1) -> float:
        return self._costs[name].cycles(units)

    def vector(self, names: str, count: float, rows: int = 1) -> float:
        """Instructions that run one after another on `count` int32 elements."""
        startup, per_repeat, per_row = _summed(self.spec.target, names)
        return startup + per_repeat * max(math.ceil(count / _LANES), rows) + per_row * rows

    def transfer(self, path: str, size: float, pieces: float = 1) -> float:
        cost = self._costs[path]
        shared = self.each("GM.shared", size * self.cores) - self.each("GM.shared", 0)
        return cost.startup + max(cost.per_unit * size, shared, self.each("GM.burst", pieces))

    def load(self, count: float) -> float:
        """Part of a row of the input."""
        return self.transfer("GM>Vec", count * self.spec.dtype.itemsize, count if self.strided else 1)

    def split(self, count: float) -> float:
        size = self.spec.dtype.itemsize
        if size == 8:
            return self.vector("TGATHER.pattern TGATHER.pattern", 2 * count)
        return 0 if size == 4 else self.vector("TCVT" if self.a5 else "TCVT TCVT", count)

    def at_most(self, count: float) -> float:
        return self.vector("TCMPS" if self.a5 else "TMAXS TCMPS", count)

    def keys(self, count: float) -> float:
        spec = self.spec
        names = "TNOT " * spec.descending * spec.words + "TSUBS " * (spec.word_bits < 32)
        if spec.words == 2:
            names += _FLOAT64_KEYS if spec.infinity else "TXORS"
        elif spec.infinity:
            return self.vector(names + "TANDS TSHRS TORS TMUL TSELS", count) + self.at_most(count)
        return self.vector(names, count)

    def read_keys(self, count: float) -> float:
        return self.load(count) + self.split(count) + self.keys(count)

    def survey(self, count: float) -> float:
        return self.vector("TROWMIN TROWMAX" + " TMAXS TMINS TSUBS TROWSUM" * self.spec.counts_nans, count)

    def columns(self, count: float) -> float:
        doublings = max(math.ceil(math.log2(count / tiles.COUNTED)), 0)
        doubling = self.vector("TADDS Vec>Vec", count / max(doublings, 1))
        return self.each("TCI.scalar", tiles.COUNTED) + doublings * doubling

    def matching(self, count: float) -> float:
        units = count / _LANES if self.a5 else count
        return self.vector("TMAXS", count) + self.each("TGATHER.compare", units) + self.statements(40)

    def gather(self, count: float) -> float:
        return self.vector("TGATHER", count)

    def gather_from_memory(self, count: float) -> float:
        return self.each("MGATHER", count)

    def records(self, count: float, keep: float, capacity: int, group: int = 0) -> float:
        """`records.sorted_records`."""
        size = count if group else records.padded_size(math.ceil(count))
        cycles = self.each("TSORT32", size) + (0 if group else self.vector("TFILLPAD", capacity))
        run, goal = records.RUN, group or size
        while 4 * run <= goal:
            cycles += self.each("TMRGSORT.runs_of_32" if run == records.RUN else "TMRGSORT", size)
            run *= 4
        if run < goal:
            cycles += self.each("TMRGSORT", 2 * min(keep, run)) + self.vector("Vec>Vec Vec>Vec", 2 * min(keep, run))
        return cycles + self.statements(60)

    def scores(self, count: float) -> float:
        return self.vector("TSUBS TNOT TSHRS TANDS TXOR TADDS", count)

    def small_order(self, count: float, keep: float, capacity: int, group: int = 0) -> float:
        return self.vector("TNEG TCVT", count) + self.records(count, keep, capacity, group) + self.labels(keep)

    def labels(self, count: float) -> float:
        return self.vector("TGATHER.pattern", 2 * count)

    @property
    def passes(self) -> int:
        """Of a sort. Floats are taken not to reach both ends of their range, and integers to do so, as hashes do."""
        return 1 if self.spec.word_bits < 32 else 2 * self.spec.words - bool(self.spec.infinity)

    def order(self, count: float, keep: float, capacity: int, group: int = 0) -> float:
        """`records.stable_order`."""
        if self.spec.word_bits < 32:
            return self.small_order(count, keep, capacity, group)
        each = self.scores(count) + self.vector("Vec>Vec", count)
        earlier = each + self.records(count, count, capacity, group) + self.labels(count) + 2 * self.gather(count)
        last = each + self.records(count, keep, capacity, group) + self.labels(keep)
        return self.spec.words * self.vector("TROWMIN TROWMAX", count) + (self.passes - 1) * earlier + last

    def write(self, count: float) -> float:
        pieces = count if self.strided else 1
        cycles = self.split(count) + self.transfer("Vec>GM", count * self.spec.dtype.itemsize, pieces)
        if self.spec.with_indices:
            return cycles + self.vector("TCVT", 2 * count) + self.transfer("Vec>GM", 8 * count, pieces)
        return cycles + self.keys(count)

    def statements(self, count: float) -> float:
        """Scalar work that the vector pipe waits for."""
        return self.each("issue", count)

    def exchange(self, team: int, width: int = tiles.CELL, folds: int = 1) -> float:
        """Post a line, pass the barrier, and add up the team's."""
        lines = min(team, teams.LINES)
        fold = self.transfer("GM>Vec", 4 * width * lines) + self.vector("TCOLSUM", width * lines, lines)
        return self.transfer("Vec>GM", 4 * width) + self.each("SYNCALL") + folds * math.ceil(team / lines) * fold
