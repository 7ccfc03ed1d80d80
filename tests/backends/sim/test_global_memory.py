"""Races through tensors, within a core and between cores."""

import numpy as np
import pytest
from support.manual import MTE3, A, V, order, simulate, tile_at

import ptokit.lang as pto
from ptokit import KernelError


@pto.kernel
def one_each(first: pto.Tensor, second: pto.Tensor, second_writes: pto.Const):
    """Core 0 fills `first`. Core 1 fills `second`, or reads it."""
    x, y = pto.Tile(first.dtype, (8, 64)), pto.Tile(second.dtype, (8, 64))
    x.set_valid(*first.shape)
    y.set_valid(*second.shape)
    if pto.core_id() == 0:
        pto.TEXPANDS(x, 1)
        pto.TSTORE(first, x)
    elif second_writes:
        pto.TEXPANDS(y, 2)
        pto.TSTORE(second, y)
    else:
        pto.TLOAD(y, second)


def random_view(random, memory, may_broadcast):
    view = memory.view(random.choice(["u1", "u2", "u4"])).reshape(8, -1)
    for _ in range(2):
        start, step = random.integers(view.shape[0]), random.choice([1, 2, 3, -1, -2])
        view = view[start::step][:8].T
    view = view.T if random.integers(2) else view
    return np.broadcast_to(view[:1], view.shape) if may_broadcast and random.integers(3) == 0 else view


def test_cores_race_exactly_when_numpy_says_that_their_views_share_memory():
    random, outcomes = np.random.default_rng(0), set()
    for trial in range(300):
        memory, writes = np.zeros(128, np.uint8), bool(trial % 2)
        first, second = random_view(random, memory, False), random_view(random, memory, not writes)
        try:
            one_each.run(first, second, writes, backend="sim", cores=2)
            raced = False
        except KernelError as error:
            raced = "race between cores" in error.message
        assert raced == np.shares_memory(first, second), (trial, first.strides, second.strides)
        outcomes.add((raced, writes))
    assert len(outcomes) == 4


def test_the_report_names_both_cores_and_the_bytes():
    memory = np.zeros((8, 64), np.int32)
    with pytest.raises(KernelError, match="read-after-write race between cores on bytes 0 to 256 of tensor second"):
        one_each.run(memory[:5], memory[4:], False, backend="sim", cores=2)
    with pytest.raises(KernelError, match=r"TSTORE on core 1 writes.*TSTORE on core 0.*SYNCALL"):
        one_each.run(memory, memory, True, backend="sim", cores=2)


def test_a_core_s_own_read_does_not_hide_another_s():
    @pto.kernel
    def last_core_writes(out: pto.Tensor, a: pto.Tensor, synchronise: pto.Const):
        x = pto.Tile(a.dtype, (16, 64))
        pto.TLOAD(x, out)
        if synchronise:
            pto.SYNCALL()
        if pto.core_id() == pto.core_count() - 1:
            pto.TSTORE(out, x)

    simulate(last_core_writes, True, cores=3)
    with pytest.raises(KernelError, match=r"write-after-read race between cores.*core 2.*core 0"):
        simulate(last_core_writes, False, cores=3)


@pto.kernel
def accumulate(out: pto.Tensor, a: pto.Tensor, plain_core: int):
    x = pto.Tile(a.dtype, (16, 64))
    pto.TLOAD(x, a)
    if pto.core_id() == plain_core:
        pto.TSTORE(out, x)
    else:
        pto.TSTORE(out, x, atomic=pto.AtomicType.AtomicAdd)


def test_atomic_updates_race_only_with_plain_accesses():
    assert (simulate(accumulate, -1, cores=3) == 3 * A).all()
    for plain_core in (0, 2):
        with pytest.raises(KernelError, match="race between cores"):
            simulate(accumulate, plain_core, cores=3)


@pto.kernel
def scatter(table: pto.Tensor, indices: pto.Tensor, conflict: pto.Const = None):
    values, where = pto.Tile(table.dtype, (1, 8)), pto.Tile(np.int32, (1, 8))
    pto.TCI(values, 1)
    pto.TLOAD(where, indices[pto.core_id()])
    pto.MSCATTER(table, values, where, conflict=conflict)


def test_scatters_race_only_on_the_elements_that_they_name():
    table, indices = np.zeros(16, np.int32), np.arange(16, dtype=np.int32).reshape(8, 2).T.copy()
    scatter.run(table, indices, backend="sim", cores=2)
    assert table.tolist() == np.repeat(np.arange(1, 9), 2).tolist()
    indices[1, 0] = 6
    with pytest.raises(KernelError, match="race between cores on bytes 24 to 28 of tensor table"):
        scatter.run(table, indices, backend="sim", cores=2)


def test_duplicate_targets_in_a_table_need_an_order():
    table, indices = np.zeros(8, np.int32), np.array([[0, 1, 2, 3, 4, 5, 3, 7]], np.int32)
    with pytest.raises(KernelError, match=r"duplicate scatter targets.*bytes 12 to 16"):
        scatter.run(table, indices, backend="sim")
    scatter.run(table, indices, pto.ScatterConflict.Last, backend="sim")
    assert table[3] == 7


@pto.kernel(manual=True)
def element_and_row(out: pto.Tensor, scalar_core: int, at: int):
    if pto.core_id() == scalar_core:
        out[at] = 1
    else:
        x = tile_at(0, shape=(1, 8))
        pto.TSTORE(out[:8], x, wait=pto.TEXPANDS(x, 2))


@pytest.mark.parametrize("scalar_core", [0, 1])
def test_cache_lines_matter_only_on_a_chip(scalar_core):
    out = np.zeros(32, np.float32)
    element_and_row.run(out, scalar_core, 15, backend="sim", cores=2)
    element_and_row.run(out, scalar_core, 16, backend="sim", cores=2, target="a5")
    with pytest.raises(KernelError, match="cache line"):
        element_and_row.run(out, scalar_core, 15, backend="sim", cores=2, target="a5")


def test_stores_on_one_pipe_may_pass_each_other():
    @pto.kernel(manual=True)
    def twice(out: pto.Tensor, a: pto.Tensor, row: int):
        x = tile_at(0, shape=(8, 64))
        pto.TEXPANDS(x, 1)
        order(V, MTE3)
        pto.TSTORE(out[:8], x)
        pto.TSTORE(out[row : row + 8], x)

    assert (simulate(twice, 8) == 1).all()
    with pytest.raises(KernelError, match=r"write-after-write race on bytes 1792 to 2048 .*pipe_barrier"):
        simulate(twice, 7)


def test_an_automatic_kernel_may_work_in_place_through_two_parameters():
    @pto.kernel
    def shift_down(out: pto.Tensor, a: pto.Tensor):
        x = pto.Tile(a.dtype, (1, 64))
        for row in range(a.shape[0]):
            pto.TLOAD(x, a[row])
            pto.TSTORE(out[row], x)

    memory = A.copy()
    shift_down.run(memory[1:], memory[:-1], backend="sim", target="a5")
    assert (memory == A[0]).all()


def test_empty_and_zero_dimensional_tensors():
    @pto.kernel
    def total(out: pto.Tensor, empty: pto.Tensor):
        x = pto.Tile(empty.dtype, (4, 8))
        x.set_valid(*empty.shape)
        pto.TLOAD(x, empty)
        pto.TSTORE(empty, x)
        out[()] = empty.shape[1]

    out = np.zeros((), np.int64)
    total.run(out, np.zeros((0, 5), np.float32), backend="sim")
    assert out == 5
