"""Barriers between cores, the step limit, memory use and the observer."""

import tracemalloc

import numpy as np
import pytest
from support.manual import simulate

import ptokit.lang as pto
from ptokit import KernelError, ir
from ptokit.backends import sim


@pto.kernel
def rotate(ring: pto.Tensor, rounds: int, quitter: int):
    me = pto.core_id()
    for round_number in range(rounds):
        if me == quitter and round_number == 1:
            return
        value = ring[(me + 1) % pto.core_count()]
        pto.SYNCALL()
        ring[me] = value
        pto.SYNCALL()


def test_barriers_between_many_cores():
    ring = np.arange(100)
    rotate.run(ring, 3, -1, backend="sim", cores=100)
    assert (ring == np.roll(np.arange(100), -3)).all()


def test_a_barrier_that_a_core_never_reaches():
    with pytest.raises(KernelError, match=r"deadlock.*1 of the 4 cores, core 2 first") as caught:
        rotate.run(np.arange(4), 3, 2, backend="sim", cores=4)
    assert "SYNCALL" in caught.value.location.text


def test_a_barrier_needs_every_core_on_the_chip_at_once():
    with pytest.raises(KernelError, match=r"deadlock.*a2a3 has 48"):
        rotate.run(np.arange(49), 1, -1, backend="sim", cores=49, target="a2a3")


@pto.kernel
def count(out: pto.Tensor, a: pto.Tensor, stop: int, step: int):
    n = 0
    while n < stop:
        n += step
    out[0, 0] = n


def test_an_endless_loop_stops_at_the_default_limit():
    with pytest.raises(KernelError, match="step_limit=") as caught:
        simulate(count, 1, -1)
    assert caught.value.location.text == "while n < stop:"


@pto.kernel
def stream(out: pto.Tensor, a: pto.Tensor, step: int):
    x, row = pto.Tile(a.dtype, (1, 64)), 0
    while row < 300:
        pto.TLOAD(x, a[row % 16])
        pto.TSTORE(out[row % 16], x)
        row += step


@pto.kernel
def poll(out: pto.Tensor, a: pto.Tensor, adding: pto.Const):
    out[0, 0] = 0
    while out[0, 0] < 300:
        if adding:
            out[0, 0] += 1


@pto.kernel
def narrow(out: pto.Tensor, a: pto.Tensor, step: int):
    x = pto.Tile(a.dtype, (1, 512))
    while x.valid_cols > 1:
        x.set_valid(1, x.valid_cols - step)


@pytest.mark.parametrize("kernel", [stream, poll, narrow])
def test_a_loop_that_repeats_itself_stops_at_once_and_one_that_advances_does_not(kernel):
    simulate(kernel, 1, target="a5")
    with pytest.raises(KernelError, match=r"never ends .* round 128 ") as caught:
        simulate(kernel, 0, target="a5")
    assert caught.value.location.text.startswith("while ")


def test_the_limit_can_be_lowered_and_raised():
    with pytest.raises(KernelError, match="step limit of 1000 "):
        simulate(count, 5000, 1, step_limit=1000)
    assert simulate(count, 5000, 1, step_limit=10**5)[0, 0] == 5000
    with pytest.raises(ValueError, match="step_limit"):
        simulate(count, 1, 1, step_limit=0)


def test_the_limit_covers_cores_that_meet_for_ever():
    with pytest.raises(KernelError, match="step limit"):
        rotate.run(np.arange(4), 1 << 62, -1, backend="sim", cores=4, step_limit=10**4)


@pto.kernel
def churn(out: pto.Tensor, a: pto.Tensor, rounds: int):
    for i in range(rounds):
        x = pto.Tile(a.dtype, (1, 64))
        pto.TLOAD(x, a[i % 16])
        x[0, i % 64] = 0
        pto.TADDS(x, x, 1)
        pto.TSTORE(out[i % 16], x)


def test_memory_does_not_grow_with_the_length_of_a_run():
    def peak(rounds):
        tracemalloc.start()
        simulate(churn, rounds, target="a5")
        _, highest = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return highest

    peak(1)
    assert peak(600) < peak(150) + 10_000


class Recorder(sim.Observer):
    def __init__(self):
        self.log = []

    def instruction(self, core, call, pipe, operands, scalars):
        spans = [(span.buffer.name, span.rows, span.cols, span.start, span.stop) for span in operands]
        self.log.append((core, call.form.name, pipe.name, spans))

    def element(self, core, statement, operand):
        self.log.append((core, type(statement), operand.start, operand.stop))

    def set_flag(self, core, statement, flag):
        self.log.append((core, "set", statement.source.name, statement.target.name))

    def wait_flag(self, core, statement, flag):
        self.log.append((core, "wait", statement.source.name, statement.target.name))

    def scalar_work(self, core, statement):
        self.log.append((core, type(statement)))

    def sync_all(self, core, statement):
        self.log.append((core, "sync"))


def test_an_observer_sees_each_core_in_program_order():
    @pto.kernel
    def copy(out: pto.Tensor, a: pto.Tensor):
        x = pto.Tile(a.dtype, (4, 64))
        x.set_valid(1, 64)
        pto.TLOAD(x, a[pto.core_id()])
        pto.TSTORE(out[pto.core_id()], x)
        pto.SYNCALL()
        out[8 + pto.core_id(), 1] = 1

    recorder, tile = Recorder(), ("x", 1, 64, 0, 1024)
    simulate(copy, cores=2, observer=recorder)
    before = [
        entry
        for core in (0, 1)
        for row in [(1, 64, 256 * core, 256 * core + 256)]
        for entry in (
            (core, ir.SetValid),
            (core, "TLOAD", "MTE2", [tile, ("a", *row)]),
            (core, "set", "MTE2", "MTE3"),
            (core, "wait", "MTE2", "MTE3"),
            (core, "TSTORE", "MTE3", [("out", *row), tile]),
            (core, "sync"),
        )
    ]
    assert recorder.log == [*before, (0, ir.WriteElement, 2052, 2056), (1, ir.WriteElement, 2308, 2312)]


def test_long_expressions_and_long_chains_of_early_returns():
    def first_above(value):
        for bound in tuple(range(150)):
            if value < bound:
                return bound
        return -1

    @pto.kernel
    def long(out: pto.Tensor, a: pto.Tensor, n: int):
        out[0, 0] = sum([n * k for k in tuple(range(150))])
        out[0, 1] = first_above(n)

    assert simulate(long, 140)[0, :2].tolist() == [140 * sum(range(150)), 141]
