"""Random programs on the bare machine, against the definition of a race worked out with sets of accesses."""

import itertools
import random
from collections import defaultdict

import numpy as np
import pytest

from ptokit import KernelError, ir
from ptokit.backends.sim import records
from ptokit.backends.sim.layout import Layout
from ptokit.backends.sim.machine import Machine, Settings
from ptokit.dtypes import F32
from ptokit.isa import INSTRUCTIONS
from ptokit.isa.binding import bind
from ptokit.isa.enums import AtomicType

PIPES = MTE2, MTE3 = ir.Pipe.MTE2, ir.Pipe.MTE3
SHAPE = 6, 64


def random_script(rng, layout):
    """Steps in an order in which they could run. Each is a kind, its cores and its details."""
    cores = range(layout.cores)
    for _ in range(rng.randrange(4, 40)):
        core, pipes, luck = rng.choice(cores), rng.sample(PIPES, 2), rng.random()
        if luck < 0.25:
            top, left = rng.randrange(SHAPE[0] - 1), rng.randrange(SHAPE[1] - 1)
            box = top, left, rng.randint(1, 2), rng.randint(1, SHAPE[1] - left)
            yield rng.choice(["read"] * 5 + ["write", "add"]), (core,), box
        elif luck < 0.4:
            yield "flag", (core,), pipes
        elif luck < 0.45:
            yield "barrier", (core,), pipes
        elif luck < 0.92 and layout.mixed:
            cube = core - core % 3
            yield "signal", rng.sample([cube, cube + rng.randint(1, 2)], 2), rng.choices([*PIPES, ir.Pipe.S], k=2)
        elif luck > 0.9:
            kind = rng.choice([None, ir.SyncCoreType.AIVOnly]) if layout.mixed else None
            yield "meet", [core for core in cores if not kind or core % 3], kind


def has_race(script):
    issued, known, accesses = defaultdict(set), defaultdict(set), []

    def finished(core, pipe):
        return known[core, pipe] | issued[core, pipe]

    for kind, cores, details in script:
        if kind in ("flag", "signal"):
            learnt = finished(cores[0], details[0])
            for pipe in (*PIPES, ir.Pipe.S) if details[1] is ir.Pipe.S else (details[1],):
                known[cores[-1], pipe] |= learnt
        elif kind == "barrier":
            known[cores[0], details[0]] = finished(cores[0], details[0])
        elif kind == "meet":
            lanes = list(itertools.product(cores, (*PIPES, ir.Pipe.S)))
            everything = set().union(*itertools.starmap(finished, lanes))
            known |= {lane: set(everything) for lane in lanes}
        else:
            (top, left, rows, cols), lane = details, (cores[0], MTE2 if kind == "read" else MTE3)
            elements = set(itertools.product(range(top, top + rows), range(left, left + cols)))
            for number, (other, theirs) in enumerate(accesses):
                if (kind != other or kind == "write") and elements & theirs and number not in known[lane]:
                    return True
            issued[lane].add(len(accesses))
            accesses.append((kind, elements))
    return False


def simulate(script, layout):
    machine = Machine(Settings(None, linked=layout.mixed), layout)
    tensor = ir.Tensor("shared", F32, 2, 0)
    (shared,) = machine.bind([tensor], [np.zeros(SHAPE, F32)])

    def transfer(core, address, kind, top, left, rows, cols):
        tile = ir.Tile(F32, (rows, cols), loc=ir.TileType.Mat if core.kind is ir.CoreKind.Cube else ir.TileType.Vec)
        data = core.declare(ir.Declare(tile))
        data.place(address)
        view = shared.view(core, (top, left), (0, 1), rows, cols)
        atomic = {"atomic": AtomicType.AtomicAdd} if kind == "add" else {}
        name, given = ("TLOAD", (tile, tensor.whole())) if kind == "read" else ("TSTORE", (tensor.whole(), tile))
        site = machine.timeline.sites.add(ir.Call(*bind(INSTRUCTIONS[name], given, atomic, None)))
        core.call(site, *((data, view) if kind == "read" else (view, data.unchecked())))

    def program(core):
        for at, (kind, cores, details) in enumerate(script):
            if core.number not in cores:
                continue
            if kind == "flag":
                core.set_flag(ir.SetFlag(*details, ir.ZERO), 0)
                core.wait_flag(ir.WaitFlag(*details, ir.ZERO), 0)
            elif kind == "barrier":
                core.barrier(ir.PipeBarrier(details[0]))
            elif kind == "meet":
                yield from core.sync_all(ir.SyncAll(kind=details))
            elif kind == "signal":
                peers = ir.Peers.Partners if core.number % 3 else ir.Peers[f"Vector{max(cores) % 3 - 1}"]
                if core.number == cores[0]:
                    core.set_core_flag(ir.SetCoreFlag(details[0], ir.ZERO, peers), 0)
                else:
                    yield from core.wait_core_flag(ir.WaitCoreFlag(details[1], ir.ZERO, peers), 0)
            else:
                transfer(core, 512 * at, kind, *details)

    machine.run(program)


@pytest.mark.sampled
@pytest.mark.parametrize("layout", [Layout(1, mixed=True), Layout(2, mixed=True), Layout(3)], ids=str)
def test_exactly_the_races_are_reported(layout, monkeypatch):
    monkeypatch.setattr(records, "_FEWEST_CROWDS", 1)
    rng, races = random.Random(layout.cores), 0
    for _ in range(400):
        script = list(random_script(rng, layout))
        if has_race(script):
            races += 1
            with pytest.raises(KernelError, match=r"after-\w+ race"):
                simulate(script, layout)
        else:
            simulate(script, layout)
    assert 50 < races < 350
