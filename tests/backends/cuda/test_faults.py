"""A fault is a KernelError, and neither touches memory out of range nor leaves a thread at a barrier."""

import numpy as np
import pytest
from support.emulator import host

import ptokit.lang as pto
from ptokit import KernelError


@pytest.fixture
def guarded(gpu):
    if gpu:
        gpu.sanitizer = host.ADDRESS


@pto.kernel
def gather_and_sum(out: pto.Tensor, table: pto.Tensor, places: pto.Tensor, count: int):
    found = table[pto.load(places[:count], 512)]
    out[0] = found.sum()


def _gather(places, count):
    out = np.zeros(1, np.int32)
    gather_and_sum.run(out, np.arange(10, dtype=np.int32), places, count, backend="cuda")
    return out[0]


def test_faults_in_scalar_code_and_in_one_thread_of_a_loop(guarded):
    places = np.full(500, 9, np.int32)
    with pytest.raises(KernelError, match=r"slice 0:501 is outside axis 0 of places(?s:.*)gather_and_sum"):
        _gather(places, 501)
    for bad in (10, -1, 1 << 30):
        places[333] = bad
        with pytest.raises(KernelError, match=rf"index {bad} (?s:.*)found = table"):
            _gather(places, 500)
    assert _gather(places, 333) == 9 * 333


@pto.kernel
def leaves_early(out: pto.Tensor, leaver: int, place: int):
    if pto.core_id() == leaver:
        out[place] = 1
        return
    pto.SYNCALL()


def test_a_barrier_that_a_core_misses_is_reported_with_its_first_cause(guarded):
    out = np.zeros(1, np.int64)
    with pytest.raises(KernelError, match="finished without reaching this SYNCALL"):
        leaves_early.run(out, 1, 0, backend="cuda", cores=3)
    with pytest.raises(KernelError, match="index 5 is outside"):
        leaves_early.run(out, 1, 5, backend="cuda", cores=3)
    leaves_early.run(out, -1, 0, backend="cuda", cores=3)


def test_a_barrier_with_more_cores_than_fit_is_refused(guarded):
    with pytest.raises(ValueError, match=r"all its cores on the GPU at once; \d+ fit, not 65536"):
        leaves_early.run(np.zeros(1, np.int64), -1, 0, backend="cuda", cores=65536)


def test_tiles_that_do_not_fit_are_refused_with_their_sizes(gpu, tmp_path):
    @pto.kernel
    def greedy(x: pto.Tensor):
        everything = pto.Tile(x.dtype, (1, 65536))
        pto.TLOAD(everything, x)
        pto.TROWSORT(everything, everything)
        pto.TSTORE(x, everything)

    x, message = (
        np.zeros(65536, np.int32),
        r"needs 262\d+ bytes of shared memory.*everything \(1 × 65536 int32\) 262144",
    )
    with pytest.raises(KernelError, match=message):
        greedy.run(x, backend="cuda")
    with pytest.raises(KernelError, match=message):
        greedy.export(tmp_path / "out", x, target="cuda")
    assert not (tmp_path / "out").exists()
