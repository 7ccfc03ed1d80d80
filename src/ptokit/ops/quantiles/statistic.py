"""A median or some quantiles: which ranks they need, and how the values there are combined."""

from __future__ import annotations

import functools
import math
import warnings
from typing import Any, NamedTuple

import numpy as np

from ptokit.arrays.columns import Column
from ptokit.backends.device import CPU
from ptokit.backends.notes import repeatable
from ptokit.backends.threads import get_num_threads
from ptokit.dtypes import BF16, BOOL, F32, F64, I64, Array, DType, has_nans, is_time
from ptokit.errors import frames_to_caller
from ptokit.ops import running
from ptokit.ops.chunked import digits
from ptokit.ops.chunked.strips import Chunk, Engine
from ptokit.selection import methods
from ptokit.selection.calls import along, plan_for
from ptokit.selection.contract import Nans, lower_middle, rank_among
from ptokit.selection.layouts import PLAIN, Layout, layout_of_column
from ptokit.selection.plans import NO_INDICES, Job, Ranks
from ptokit.selection.rows import rows_along
from ptokit.selection.targets.cpu.blends import blended
from ptokit.selection.targets.cpu.long_ranks import SplitBand
from ptokit.selection.targets.cpu.nans import count_nans, count_present

_MOST_WARNINGS = 100
_MOST_REMEMBERED = 128  # Quantiles in one call.


class Places(NamedTuple):
    """Ranks, with the axes (rank, *the rows'). If there are weights, each is for the second of a pair of ranks."""

    ranks: Array
    weights: Array | None


class Statistic(NamedTuple):
    """A `Question`. `q` has one axis, or is None for the median; a `weak` q leaves a float type as it is."""

    skips_nans: bool
    q: Array | None = None
    method: str = "linear"
    weak: bool = False
    warns: bool = True  # Of a row with nothing but NaNs to skip.

    def layout(self, dtype: DType) -> tuple[int, tuple[DType, ...]]:
        return 1 if self.q is None else self.q.size, (self._result_type(dtype),)

    def reads(self, dtype: DType) -> int:
        return digits.reads(dtype)

    def _result_type(self, dtype: DType) -> DType:
        if self.q is None:
            return dtype if has_nans(dtype) else F64
        return _quantile_type(self.method, self.q.dtype, self.weak, dtype)

    @property
    def _treatment(self) -> Nans:
        return Nans.ORDERED if self.skips_nans else Nans.PROPAGATE

    def places(self, numbers: Array, n: int) -> Places:
        """For rows of n elements, of which `numbers` count."""
        if self.q is None:
            ranks = np.empty((2, *numbers.shape), I64)
            np.right_shift(numbers, 1, out=ranks[1])
            ranks[0] = lower_middle(numbers)
            single = numbers.size == 1 and numbers.item() % 2
            return Places(ranks[:1], None) if single else Places(ranks, np.array(0.5))
        if numbers.size > n + 1:  # Many short rows have few lengths.
            ranks, weights = self.places(np.arange(n + 1), n)
            return Places(ranks.take(numbers, 1), None if weights is None else weights.take(numbers, 1))
        lower, weights = methods.neighbours(self.method, self.q.reshape(-1, *(1,) * numbers.ndim), numbers, n)
        if weights is None or not weights.any():
            return Places(lower, None)
        ranks = lower.repeat(2, 0)
        ranks[1::2] += weights > 0
        return Places(ranks, weights)

    def search(self, rows: Array, layout: Layout = PLAIN) -> tuple[Array, Places, Nans]:
        """What to select from rows with the axes (outer, inner, along the row), and how many values of each count."""
        n, treatment = layout.shape_of(rows)[2], self._treatment
        if not layout.is_plain:
            _, numbers = count_present(CPU, rows, get_num_threads(), layout, self.skips_nans)
            return numbers, self.places(numbers, n), treatment
        if self.skips_nans and has_nans(rows.dtype):
            nans = count_nans(CPU, rows, get_num_threads(), None)
            if np.count_nonzero(nans):
                numbers = np.subtract(n, nans, out=nans)
                return numbers, self.places(numbers, n), treatment
        if self.q is not None and self.q.size > _MOST_REMEMBERED:
            return *self.whole_rows(n), treatment
        q = None if self.q is None else (self.q.tobytes(), self.q.dtype)
        return *_remembered_whole_rows(q, self.method, n), treatment

    def whole_rows(self, n: int) -> tuple[Array, Places]:
        """How many values count in rows without NaNs, and their places."""
        numbers = np.array(n, I64, ndmin=2)
        return numbers, self.places(numbers, n)

    def of_block(
        self, block: Array | Column, axes: tuple[int, ...], valid: Array | None = None, backend: str | None = None
    ) -> tuple[Array, ...]:
        """The result for a row with no valid element is undefined."""
        if isinstance(block, Column):
            rows, layout = block.elements[None, None], layout_of_column(block)
        else:
            rows = rows_along(block, axes, in_order=valid is not None)
            layout = PLAIN if valid is None else Layout(rows_along(valid, axes, in_order=True))
        count = 1 if self.q is None else self.q.size
        if not rows.size or not count:
            return (np.zeros((count, *rows.shape[:2]), self._result_type(rows.dtype)),)
        if backend in (None, "cpu") and (layout.marks is not None or (self.skips_nans and has_nans(rows.dtype))):
            plan = plan_for(Ranks(2 * count, self._treatment, False), rows, layout)
            if isinstance(plan, SplitBand):
                return (self.combined(*self._counted_on_the_way(plan, rows, layout)),)
        numbers, (ranks, weights), nans = self.search(rows, layout)
        goal = Ranks(len(ranks), nans, False)
        values = running.order_statistics(backend, rows, ranks.transpose(1, 2, 0), goal, layout)
        result = self.combined(values, weights, numbers)
        if layout.is_plain and not (self.skips_nans and has_nans(rows.dtype)):
            made = (result,) if result is values else (result, values)
            repeatable(len(made), made, (ranks,) if weights is None else (ranks, weights))
        return (result,)

    def _counted_on_the_way(self, plan: SplitBand, rows: Array, layout: Layout) -> tuple[Array, Array | None, Array]:
        """The values, weights and numbers for long rows, whose one read also counts what takes part."""
        n, nans = layout.shape_of(rows)[2], self._treatment
        ranks, weights = self.whole_rows(n)[1]
        lower = ranks if weights is None else ranks[::2]
        sifted = plan.sift(CPU, rows, layout, lower.transpose(1, 2, 0), nans, scaled=True)
        present, numbers = sifted.counts()
        counted = numbers if self.skips_nans else present
        ranks, weights = self.places(counted, n)
        values = np.empty(ranks.shape, rows.dtype)
        goal = Ranks(len(ranks), nans, False)
        sifted.select(Job(goal, values.transpose(1, 2, 0), NO_INDICES, rows, ranks.transpose(1, 2, 0)))
        return values, weights, counted

    def sources(self, block: Array, axes: tuple[int, ...]) -> tuple[Array, Array, Array]:
        """Where in its row the two elements behind each result are, their shares in it, and how fast q moves those.

        The axes are (outer, inner, result), and then the two elements. One with no share has the position -1.
        """
        rows = rows_along(block, axes, in_order=True)
        shape = (*rows.shape[:2], self.layout(rows.dtype)[0], 2)
        if not (rows.size and shape[2]):
            return np.full(shape, -1, I64), np.zeros(shape, F64), np.zeros(shape[:3], F64)
        numbers, (ranks, weights), nans = self.search(rows)
        values, found = along(CPU, Ranks(len(ranks), nans), rows, 2, len(ranks), ranks.transpose(1, 2, 0))
        return self.blended_from(values, found, weights, numbers)

    def blended_from(
        self, values: Array, indices: Array, weights: Array | None, numbers: Array
    ) -> tuple[Array, Array, Array]:
        """`sources`, from the elements at the `places`, which have the axes (*the rows', rank)."""
        shape = (*indices.shape[:-1], self.layout(values.dtype)[0])
        shares = np.zeros((*shape, 2), F64)
        np.moveaxis(shares[..., 1], -1, 0)[...] = 0 if weights is None else weights
        shares[..., 0] = 1 - shares[..., 1]
        lower = values.reshape(*shape, -1)[..., 0]
        slopes = np.where((shares[..., 1] > 0) & (lower == lower), methods.slope(self.method, numbers)[..., None], 0.0)
        return np.where(shares == 0, -1, indices.reshape(*shape, -1)), shares, slopes

    def of_chunk(self, chunk: Chunk) -> tuple[Array, ...]:
        (result,) = self.of_block(chunk.block, chunk.axes, chunk.valid)
        gaps = np.array(not chunk.length) if chunk.valid is None else ~chunk.valid.any(chunk.axes)
        return (_with_gaps(result.reshape(len(result), math.prod(result.shape[1:])), gaps.reshape(-1)),)

    def of_strip(self, engine: Engine) -> Any:
        return engine.call(functools.partial(self._finished, engine.dtype), digits.find_keys(engine, CPU, self._ranks))

    def _places_in_strip(self, census: digits.Census) -> Places:
        return self.places(census.numbers if self.skips_nans else census.sizes, census.n)

    def _ranks(self, census: digits.Census) -> Array:
        ranks = self._places_in_strip(census).ranks
        return np.asarray(rank_among(self._treatment, ranks, census.sizes, census.numbers, np.where))

    def _finished(self, dtype: DType, search: digits.Search) -> tuple[Array, ...]:
        census, values = search.census, digits.values_at(CPU, dtype, search)
        with np.errstate(invalid="ignore"):  # An empty row's values are anything.
            result = self.combined(values, self._places_in_strip(census).weights, census.numbers)
        return (_with_gaps(result, census.sizes == 0),)

    def warn_of(self, empty_rows: int) -> None:
        for _ in range(min(empty_rows, _MOST_WARNINGS) * self.warns):
            warnings.warn("All-NaN slice encountered", RuntimeWarning, stacklevel=frames_to_caller())

    def combined(self, values: Array, weights: Array | None, numbers: Array) -> Array:
        if self.skips_nans:
            self.warn_of(numbers.size - int(np.count_nonzero(numbers)))
        dtype = self._result_type(values.dtype)
        if weights is None and dtype == values.dtype:
            return values
        low, high = (values, None) if weights is None else (values[::2], values[1::2])
        return blended(CPU, low, high, None if self.q is None else weights, dtype, get_num_threads())


def _with_gaps(result: Array, gaps: Array) -> Array:
    """NaN or NaT for each row without elements. In chunks, the result's type is settled before any is read."""
    if result.size and gaps.any():
        if not has_nans(result.dtype):
            raise ValueError(
                f"a row has no elements that are not missing, and its result, {result.dtype}, has no NaN;"
                " use a method that interpolates, or convert the data to floats"
            )
        result[:, np.broadcast_to(gaps, result.shape[1:])] = "NaT" if is_time(result.dtype) else np.nan
    return result


@functools.lru_cache(maxsize=256)
def _remembered_whole_rows(q: tuple[bytes, DType] | None, method: str, n: int) -> tuple[Array, Places]:
    """On a short row, finding the places is a third of the call."""
    return Statistic(False, None if q is None else np.frombuffer(*q), method).whole_rows(n)


@functools.cache
def _quantile_type(method: str, q_type: DType, weak: bool, dtype: DType) -> DType:
    _, weights = methods.neighbours(method, np.zeros(1, q_type), np.ones(1, I64), 1)
    if weights is None or is_time(dtype):
        return dtype
    if dtype == BOOL:
        raise TypeError(f"method {method!r} cannot interpolate between bools; convert them, or use method='lower'")
    if weak:
        return dtype if has_nans(dtype) else F64
    return np.promote_types(F32 if dtype == BF16 else dtype, weights.dtype)
