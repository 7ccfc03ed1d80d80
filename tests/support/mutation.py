"""Delete each event that the scheduler inserted, and see whether the simulator objects."""

import itertools
from unittest import mock

import numpy as np

from ptokit import KernelError, ir
from ptokit.backends import sim
from ptokit.backends.sim.core import Core


class _Reached(sim.Observer):
    def __init__(self):
        self.statements = set()

    def set_flag(self, core, statement, flag):
        self.statements.add(statement)

    def barrier(self, core, statement):
        self.statements.add(statement)


def events_of(program):
    """Each barrier, and each set with its wait: deleting only half of a pair would prove nothing."""
    statements = list(ir.walk(program.body))
    pairs = [(a, b) for a, b in itertools.pairwise(statements) if isinstance(a, ir.SetFlag)]
    assert all(isinstance(wait, ir.WaitFlag) for _, wait in pairs)
    return pairs + [(statement,) for statement in statements if isinstance(statement, ir.PipeBarrier)]


def _launch(simulation, cores, values):
    copies = {id(value): value.copy() for value in values if isinstance(value, np.ndarray)}
    simulation(cores, *(copies.get(id(value), value) for value in values))


def _objects(simulation, event, cores, values):
    """Skipping the event as it runs is deleting it, without the cost of generating the program again."""

    def skipping(method):
        return lambda core, statement, *flag: None if statement in event else method(core, statement, *flag)

    methods = {name: skipping(getattr(Core, name)) for name in ("set_flag", "wait_flag", "barrier")}
    with mock.patch.multiple(Core, **methods):
        try:
            _launch(simulation, cores, values)
        except KernelError as error:
            assert " race " in error.message, error
            return True
    return False


def mutate(program, runs, every=1):
    """How many events the runs reach, and those that none of them misses. A run is `(cores, values)`."""
    observer = _Reached()
    simulation = sim.load(program, observer=observer)
    reached = []
    for cores, values in runs:
        observer.statements = set()
        _launch(simulation, cores, values)
        reached.append(observer.statements)
    observer.statements = set()
    events = [event for event in events_of(simulation.program) if any(event[0] in seen for seen in reached)][::every]
    needless = [
        event
        for event in events
        if not any(
            _objects(simulation, event, *run) for run, seen in zip(runs, reached, strict=True) if event[0] in seen
        )
    ]
    return len(events), needless
