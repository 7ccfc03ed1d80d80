"""An expression's fresh tiles cost no more on chip than instructions that work in place."""

import numpy as np
import pytest

import ptokit.lang as pto
from ptokit import ir
from ptokit.dtypes import F32, I32, I64
from ptokit.passes.scheduling.schedule import schedule
from ptokit.passes.unissued import is_issued

on_each_chip = pytest.mark.parametrize("target", ["a5", "a2a3"])
ROWS = 8


@pto.kernel
def softmax(out: pto.Tensor, a: pto.Tensor, width: pto.Const):
    for row in range(0, a.shape[0], ROWS):
        t = pto.load(a[row : row + ROWS], (ROWS, width)) * 0.5 + 1
        e = pto.exp(t - t.max(axis=1))
        pto.store(out[row : row + ROWS], e / e.sum(axis=1))


@pto.kernel
def softmax_in_place(out: pto.Tensor, a: pto.Tensor, width: pto.Const):
    x, y, column = pto.Tile(F32, (ROWS, width)), pto.Tile(F32, (ROWS, width)), pto.Tile(F32, (ROWS, 1))
    for row in range(0, a.shape[0], ROWS):
        pto.TLOAD(x, a[row : row + ROWS])
        pto.TMULS(x, x, 0.5)
        pto.TADDS(x, x, 1)
        pto.TROWMAX(column, x)
        pto.TROWEXPANDEXPDIF(x, x, column)
        pto.TROWSUM(column, x, striped=True)
        pto.TROWEXPANDDIV(y, x, column)
        pto.TSTORE(out[row : row + ROWS], y)


def scheduled(kernel, *arguments, target):
    return schedule(kernel.bind(*arguments, target=target)[0]).body


def issued(block):
    return [step.form.name for step in ir.walk(block) if isinstance(step, ir.Call) and is_issued(step)]


def in_the_loop(block):
    return issued(next(step for step in block if isinstance(step, ir.For)).body)


def bytes_used(block):
    places = (step for step in ir.walk(block) if isinstance(step, ir.Place))
    highest = [(ir.substitute(step.address, dict.fromkeys(step.address.leaves, ir.ONE)), step.tile) for step in places]
    return max(address.value + tile.nbytes for address, tile in highest)


@on_each_chip
@pytest.mark.parametrize("width", [256, 1024])
def test_a_softmax_costs_what_careful_instructions_do(width, target):
    a = np.random.default_rng(0).standard_normal((4 * ROWS, width), F32)
    results, costs = [], []
    for kernel in (softmax, softmax_in_place):
        kernel.run(out := np.zeros_like(a), a, width, backend="sim", target=target)
        block = scheduled(kernel, out, a, width, target=target)
        events = sum(isinstance(step, ir.SetFlag | ir.PipeBarrier) for step in ir.walk(block))
        results.append(out)
        costs.append((issued(block), bytes_used(block), events, kernel.profile(out, a, width, target=target).cycles))
    assert np.array_equal(*results)
    assert costs[0][:3] == costs[1][:3] and costs[0][3] <= 1.01 * costs[1][3]


@pto.kernel
def long_chain(out: pto.Tensor, a: pto.Tensor):
    for row in range(a.shape[0]):
        x = pto.load(a[row], 20_000)
        for step in (1, 2, 3, 4):
            x = abs(x * 2 - step)
        pto.store(out[row], x)


@on_each_chip
def test_a_tile_that_takes_most_of_the_buffer_is_still_double_buffered(target):
    a = np.ones((4, 20_000), F32)
    long_chain.run(out := np.zeros_like(a), a, backend="sim", target=target)
    assert (out == 2).all()
    assert bytes_used(scheduled(long_chain, out, a, target=target)) == 2 * a[0].nbytes


@pto.kernel
def running(out: pto.Tensor, a: pto.Tensor):
    total = pto.full(64, 0, I32)
    for row in range(a.shape[0]):
        x = pto.load(a[row], 64)
        unused = pto.exp(pto.sqrt(abs(x) + 1) * 3 - 2)  # noqa: F841
        total = total * 3 + (x.view(I32) + pto.arange(64, I32) * 2)
    pto.store(out, total)


@on_each_chip
def test_a_loop_keeps_no_copy_no_constant_and_nothing_unread(target):
    a, out = np.arange(3 * 64, dtype=I32).reshape(3, 64), np.zeros(64, I32)
    running.run(out, a.view(F32), backend="sim", target=target)
    assert np.array_equal(out, np.array([9, 3, 1]) @ (a + 2 * np.arange(64)))
    block = scheduled(running, out, a.view(F32), target=target)
    assert sorted(in_the_loop(block)) == ["TADD", "TADD", "TLOAD", "TMULS"]


@pto.kernel
def positions(out: pto.Tensor, a: pto.Tensor, base: int):
    pto.store(out, ((pto.load(a, 100) + base) << 3) - 1)


def test_words_of_64_bit_integers_stay_apart_along_a_chain():
    a, out = np.arange(100, dtype=I64) * 2**29 - 2**34, np.zeros(100, I64)
    positions.run(out, a, 2**33 - 5, backend="sim", target="a2a3")
    assert np.array_equal(out, ((a + 2**33 - 5) << 3) - 1)
    names = issued(scheduled(positions, out, a, 0, target="a2a3"))
    assert (names.count("TGATHER"), names.count("TSCATTER")) == (1, 2)


def test_a_profile_shows_its_report_as_a_value():
    a = np.ones((ROWS, 64), F32)
    assert "dearest lines" in repr(softmax.profile(np.zeros_like(a), a, 64))


@pto.kernel
def crowded(out: pto.Tensor, a: pto.Tensor, at: pto.Tensor):
    x = pto.load(a, 10_000)
    x += x[pto.load(at, 8)][0, 3]
    pto.TSCAN(x, x)
    x[:, 1:5] = x[:, 6:10].copy()
    pto.store(out, x * x)


def test_scalar_loops_stand_in_where_the_vector_sequences_have_no_room():
    a, at = np.arange(20, dtype=I64) * 2**31, np.arange(8, dtype=I32)
    crowded.run(out := np.zeros_like(a), a + 1, at, backend="sim", target="a2a3")
    sums = np.cumsum(a + a[3] + 2)
    sums[1:5] = sums[6:10]
    assert np.array_equal(out, sums * sums)
