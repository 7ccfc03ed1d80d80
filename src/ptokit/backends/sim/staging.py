"""The transfers between devices that pass through tiles, as the loads, stores and flags that they are made of."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ptokit import ir
from ptokit.backends.sim.sites import DeviceSite
from ptokit.backends.sim.tensors import ViewData
from ptokit.backends.sim.tiles import TileData
from ptokit.errors import Fault

if TYPE_CHECKING:
    from ptokit.backends.sim.core import Core

_LOADS, _STORES, _VECTOR = ir.Pipe.MTE2, ir.Pipe.MTE3, ir.Pipe.V
_Box = tuple[int, int, int, int]


def check_apart(dst: ViewData, src: ViewData) -> None:
    """What a copy between overlapping views gives would depend on the size of its chunks."""
    a, b = dst.unchecked(), src.unchecked()
    if np.shares_memory(a, b) and (dst.address, a.strides) != (src.address, b.strides):
        raise Fault(f"its source and its destination overlap in {dst.owner.name}; copy to elements that lie apart")


class Staging:
    """The part of a `Link` that uses the core's own pipes."""

    def __init__(self, core: Core, site: DeviceSite) -> None:
        self.core, self.site = core, site

    def copy(self, routes: Sequence[tuple[Sequence[ViewData], ViewData]], stages: Sequence[TileData]) -> None:
        core, site, count = self.core, self.site, 0
        for dsts, _ in routes:
            for dst, (_, src) in itertools.product(dsts, routes):
                check_apart(dst, src)
        with _borrowed(stages) as size:
            for (dsts, src), box in itertools.product(routes, _boxes(routes[0][1], size)):
                turn = count % len(stages)
                stage = _sized(stages[turn], box)
                if count >= len(stages):
                    core.wait_flag(site.flags(_STORES, _LOADS)[1], turn)
                core.call(site.load, stage, src.part(*box))
                self._order(_LOADS, _STORES, turn)
                for dst in dsts:
                    if site.adds or dst.address != src.address:
                        core.call(site.store, dst.part(*box), stage)
                core.set_flag(site.flags(_STORES, _LOADS)[0], turn)
                count += 1
            for turn in range(min(count, len(stages))):
                core.wait_flag(site.flags(_STORES, _LOADS)[1], turn)

    def reduce(self, dst: ViewData, sources: Sequence[ViewData], acc: TileData, stages: Sequence[TileData]) -> None:
        core, site = self.core, self.site
        for source in sources:
            check_apart(dst, source)
        first, *others = sources
        with _borrowed([acc, *stages]) as size:
            for box in _boxes(dst, size):
                core.call(site.load, _sized(acc, box), first.part(*box))
                for at in range(0, len(others), len(stages)):
                    arriving = list(zip(stages, others[at:], strict=False))
                    for turn, (stage, source) in enumerate(arriving):
                        core.call(site.load, _sized(stage, box), source.part(*box))
                        core.set_flag(site.flags(_LOADS, _VECTOR)[0], turn)
                    for turn, (stage, _) in enumerate(arriving):
                        core.wait_flag(site.flags(_LOADS, _VECTOR)[1], turn)
                        core.pipes.barrier(site.combine.pipe_number)
                        core.call(site.combine, acc, acc, stage)
                    self._order(_VECTOR, _LOADS, 0)
                self._order(_VECTOR if others else _LOADS, _STORES, 0)
                core.call(site.store, dst.part(*box), acc)
                self._order(_STORES, _LOADS, 0)

    def _order(self, source: ir.Pipe, target: ir.Pipe, flag: int) -> None:
        setting, waiting = self.site.flags(source, target)
        self.core.set_flag(setting, flag)
        self.core.wait_flag(waiting, flag)


def _boxes(view: ViewData, size: tuple[int, int]) -> Iterator[_Box]:
    height, width = size
    for row, col in itertools.product(range(0, view.rows, height), range(0, view.cols, width)):
        yield row, col, min(height, view.rows - row), min(width, view.cols - col)


def _sized(tile: TileData, box: _Box) -> TileData:
    tile.rows, tile.cols = box[2:]
    return tile


@contextlib.contextmanager
def _borrowed(tiles: Sequence[TileData]) -> Iterator[tuple[int, int]]:
    """Gives the size of a chunk. Afterwards the tiles have their valid regions back, and hold nothing."""
    for a, b in itertools.combinations(tiles, 2):
        if a.slot.start < b.slot.stop and b.slot.start < a.slot.stop:
            raise Fault(f"{a.tile.name} and {b.tile.name} overlap; TASSIGN them addresses that do not meet")
    regions = [(tile.rows, tile.cols) for tile in tiles]
    yield regions[0]
    for tile, region in zip(tiles, regions, strict=True):
        tile.rows, tile.cols = region
        tile.leave_undefined()
