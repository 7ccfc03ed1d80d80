"""Tiles that share bytes through TASSIGN behave in native code as they do in the simulator."""

import numpy as np
import pytest
from support.aliasing_kernels import BYTES, views_of_one_buffer, with_its_buffer_exposed
from support.manual import tile_at
from support.random_kernels import FORMS, FORMS_IN_TURN, random_kernel

import ptokit.lang as pto
from ptokit import KernelError
from ptokit.backends import cpu, sim
from ptokit.passes.native.arena import lay_out
from ptokit.passes.native.pipeline import to_loops

ALL, ROW = pto.Pipe.ALL, (1, 64)
X = np.arange(5 * 64, dtype=np.float32).reshape(5, 64)
manual = pto.kernel(manual=True)


def in_order(*steps):
    for instruction, *operands in steps:
        instruction(*operands)
        pto.pipe_barrier(ALL)


@manual
def swapping(out: pto.Tensor, x: pto.Tensor, apart: int):
    now, before = pto.Tile(x.dtype, ROW), pto.Tile(x.dtype, ROW)
    for row in range(x.shape[0]):
        pto.TASSIGN(now, row % 2 * apart)
        pto.TASSIGN(before, (row + 1) % 2 * apart)
        if row == 0:
            in_order((pto.TEXPANDS, before, 0.0))
        in_order((pto.TLOAD, now, x[row]), (pto.TADD, now, now, before), (pto.TSTORE, out[row], now))


@manual
def declared_again(out: pto.Tensor, x: pto.Tensor, apart: int):
    for row in range(x.shape[0]):
        total, line = tile_at(0, shape=ROW), tile_at(256, shape=ROW)
        if row == 0:
            pto.TEXPANDS(total, 0.0)
        in_order((pto.TLOAD, line, x[row]), (pto.TADD, total, total, line), (pto.TSTORE, out[row], total))


@pytest.mark.parametrize("target", [None, "a5"])
@pytest.mark.parametrize("backend", ["sim", "cpu"])
@pytest.mark.parametrize("kernel", [swapping, declared_again], ids=lambda kernel: kernel.__name__)
def test_a_running_sum_kept_by_address(kernel, backend, target):
    out = np.zeros_like(X)
    kernel.run(out, X, 256, backend=backend, target=target)
    assert (out == X.cumsum(0)).all()


def test_halves_of_a_double_buffer_that_meet_are_still_reported():
    @manual
    def prefetch(out: pto.Tensor, x: pto.Tensor, apart: int):
        line = pto.Tile(x.dtype, ROW)
        for half in range(2):
            in_order((pto.TASSIGN, line, half * apart), (pto.TLOAD, line, x[half]))
        for half in range(2):
            in_order((pto.TASSIGN, line, half * apart), (pto.TSTORE, out[half], line))

    out = np.zeros_like(X)
    prefetch.run(out, X, 256)
    assert (out[:2] == X[:2]).all()
    for kernel in (prefetch, swapping):
        with pytest.raises(KernelError, match="live tiles overlap"):
            kernel.run(out, X, 128, backend="sim")


@pytest.mark.parametrize("apart", [-256, 260, 1 << 40])
def test_a_bad_address_stops_native_code(apart):
    with pytest.raises(KernelError, match=f"cannot lie at address {apart} here; give it a multiple of 32"):
        swapping.run(np.zeros_like(X), X, apart)


def test_a_write_over_a_live_tile_has_its_effect():
    @manual
    def padded(out: pto.Tensor, x: pto.Tensor):
        whole, half = tile_at(0, shape=ROW), tile_at(0, shape=(1, 32))
        in_order((pto.TEXPANDS, whole, -1.0), (pto.TLOAD, half, x[:32]), (pto.TSTORE, out, whole))

    out = np.zeros(64, np.float32)
    padded.run(out, X[0])
    assert out.tolist() == [*range(32), *[-1] * 32]


@pytest.mark.parametrize("source_is_shared", [False, True])
def test_a_transposition_into_shared_bytes_writes_only_its_own(source_is_shared):
    @manual
    def turn_corner(out: pto.Tensor, x: pto.Tensor):
        whole, corner = tile_at(0, shape=(8, 8)), tile_at(0, shape=(2, 8))
        source, twin = tile_at(1024, shape=(8, 8)), tile_at(1024, shape=(8, 8))
        in_order((pto.TEXPANDS, whole, -1.0), (pto.TLOAD, twin if source_is_shared else source, x))
        source.set_valid(8, 2)
        in_order((pto.TTRANS, corner, source), (pto.TSTORE, out, whole))

    x, out = X[0].reshape(8, 8), np.zeros((8, 8), np.float32)
    turn_corner.run(out, x)
    assert (out[:2] == x.T[:2]).all() and (out[2:] == -1).all()


def test_tiles_that_only_reuse_or_alternate_addresses_stay_in_registers():
    @manual
    def double_buffered(out: pto.Tensor, x: pto.Tensor, base: int):
        for row in range(x.shape[0]):
            line, doubled = tile_at(base + row % 2 * 256, shape=ROW), tile_at(base + row % 2 * 256, shape=ROW)
            in_order((pto.TLOAD, line, x[row]), (pto.TADD, doubled, line, line), (pto.TSTORE, out[row], doubled))

    assert lay_out(to_loops(double_buffered.bind(X.copy(), X, 0)[0]), lambda tile: tile.nbytes).size == 0
    assert lay_out(to_loops(declared_again.bind(X.copy(), X, 0)[0]), lambda tile: tile.nbytes).size == 256


@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 100))])
def test_random_views_of_one_buffer(seed):
    kernel, source = views_of_one_buffer(seed)
    results = []
    for backend in ("sim", "cpu"):
        out, x = np.zeros(1, np.int64), np.random.default_rng(seed).integers(0, 256, BYTES, np.uint8)
        kernel.run(out, x, 96, backend=backend)
        results.append((out[0], x.tobytes()))
    assert results[0] == results[1], source


EVERY_FORM = range(-(-len(FORMS) // FORMS_IN_TURN))


@pytest.mark.sampled
@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.slow] * bool(seed % 16)) for seed in EVERY_FORM]
)
def test_every_instruction_writes_the_simulators_bytes_and_no_others(seed):
    case = random_kernel(seed)
    program, size = with_its_buffer_exposed(case.kernel.bind(*case.arguments())[0])
    results = []
    for launch in (sim.load(program, checks=False), cpu.load(program)):
        arguments, buffer = case.arguments(), np.random.default_rng(seed).integers(0, 256, size, np.uint8)
        launch(1, *case.kernel.bind(*arguments)[1], buffer)
        results.append((arguments, buffer))
    assert not case.differences(results[0][0], results[1][0]), case.source
    # Past its counts, a gather by comparison leaves dst undefined, and the two fill it differently.
    if not any(form.ulps or any(operand.name == "counts" for operand in form.operands) for form in case.forms):
        assert (results[0][1] == results[1][1]).all(), case.source
