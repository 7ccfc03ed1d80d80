"""What automatic mode writes for the author: addresses, double buffering and events."""

import numpy as np
import pytest
from support.mutation import mutate

import ptokit.lang as pto
from ptokit import KernelError, ir
from ptokit.backends import sim
from ptokit.passes.scheduling.schedule import schedule

A = np.arange(100 * 64, dtype=np.float32).reshape(100, 64) % 17
on_chips = pytest.mark.parametrize("target", ["a5", "a2a3"])


@pto.kernel
def add(out: pto.Tensor, a: pto.Tensor, width: pto.Const = 64):
    x, y = pto.Tile(a.dtype, (8, width)), pto.Tile(a.dtype, (8, width))
    for row in range(pto.core_id() * 8, a.shape[0], pto.core_count() * 8):
        rows = min(8, a.shape[0] - row)
        x.set_valid(rows, 64)
        y.set_valid(rows, 64)
        pto.TLOAD(x, a[row : row + rows])
        pto.TLOAD(y, a[row : row + rows])
        pto.TADD(x, x, y)
        pto.TSTORE(out[row : row + rows], x)


@pto.kernel
def in_place_blocks(out: pto.Tensor, a: pto.Tensor):
    for row in range(96, -1, -4):
        for col in range(0, a.shape[1], 16):
            x, y = pto.Tile(a.dtype, (4, 16)), pto.Tile(a.dtype, (4, 16))
            pto.TLOAD(x, out[row : row + 4, col : col + 16])
            pto.TADDS(y, x, 1)
            pto.TSTORE(out[row : row + 4, col : col + 16], y)


@pto.kernel
def running_sum(out: pto.Tensor, a: pto.Tensor):
    x, y = pto.Tile(a.dtype, (1, 64)), pto.Tile(a.dtype, (1, 64))
    for row in range(1, a.shape[0]):
        pto.TLOAD(x, a[row])
        pto.TLOAD(y, out[row - 1])
        pto.TADD(x, x, y)
        pto.TSTORE(out[row], x)


@pto.kernel
def search(out: pto.Tensor, a: pto.Tensor):
    x, best = pto.Tile(a.dtype, (1, 64)), pto.Tile(a.dtype, (1, 64))
    pto.TEXPANDS(best, 0)
    for row in range(20):
        pto.TLOAD(x, a[row])
        pto.TMAX(best, best, x)
        if best[0, 0] > 15:
            break
    pto.TSTORE(out[0], best)


@pto.kernel
def matmul(out: pto.Tensor, a: pto.Tensor):
    staged = [pto.Tile(a.dtype, (16, 16), loc=pto.TileType.Mat) for _ in range(2)]
    left, right, total = (pto.Tile(a.dtype, (16, 16), loc=pto.TileType[name]) for name in ("Left", "Right", "Acc"))
    for row in range(0, 96, 16):
        for k in range(0, 64, 16):
            pto.TLOAD(staged[0], a[row : row + 16, k : k + 16])
            pto.TLOAD(staged[1], a[k : k + 16, :16])
            pto.TMOV(left, staged[0])
            pto.TMOV(right, staged[1])
            if k == 0:
                pto.TMATMUL(total, left, right)
            else:
                pto.TMATMUL_ACC(total, total, left, right)
        pto.TSTORE(out[row : row + 16, :16], total)


def padded(values):
    return np.pad(values, [(0, side - have) for side, have in zip(A.shape, values.shape, strict=True)])


RESULTS = {
    add: 2 * A,
    in_place_blocks: np.ones_like(A),
    running_sum: A.cumsum(0) - A[0],
    search: padded(A[: np.argmax(A[:, 0] > 15) + 1].max(0)[None]),
    matmul: padded(A[:96] @ A[:64, :16]),
}


@on_chips
@pytest.mark.parametrize("kernel", RESULTS, ids=lambda kernel: kernel.__name__)
def test_the_events_are_enough_and_each_is_needed(kernel, target):
    for double_buffer in (True, False):
        out = np.zeros_like(A)
        kernel.run(out, A, backend="sim", target=target, double_buffer=double_buffer)
        np.testing.assert_array_equal(out, RESULTS[kernel])
    program, values = kernel.bind(np.zeros_like(A), A, target=target)
    tried, needless = mutate(program, [(1, values)])
    assert tried >= 3 and not needless, [(event[0], event[0].location.line) for event in needless]


class Depth(sim.Observer):
    """The length of the longest chain of instructions that must run one after another."""

    def __init__(self):
        self.done, self.flags = dict.fromkeys(pto.Pipe, 0), {}

    def instruction(self, core, call, pipe, operands, scalars):
        self.done[pipe] += 1

    def set_flag(self, core, statement, flag):
        self.flags[statement.source, statement.target, flag] = self.done[statement.source]

    def wait_flag(self, core, statement, flag):
        ready = self.flags.pop((statement.source, statement.target, flag))
        self.done[statement.target] = max(self.done[statement.target], ready)


def depth(kernel, *arguments, **options):
    observer = Depth()
    kernel.run(np.zeros_like(A), A, *arguments, backend="sim", target="a5", observer=observer, **options)
    return max(observer.done.values())


def test_double_buffering_keeps_the_busiest_pipe_busy():
    rounds = 13
    assert depth(add, double_buffer=False) == 4 * rounds
    assert depth(add) == 2 * rounds + 2
    assert depth(matmul) < 0.8 * depth(matmul, double_buffer=False)


def test_double_buffering_gives_way_when_it_does_not_fit():
    assert depth(add, 3072) == depth(add, double_buffer=False)


def test_a_prefetch_that_the_author_wrote_overlaps():
    @pto.kernel
    def prefetch(out: pto.Tensor, a: pto.Tensor):
        x, y, total = (pto.Tile(a.dtype, (1, 64)) for _ in range(3))
        pto.TEXPANDS(total, 0)
        pto.TLOAD(x, a[0])
        for row in range(1, 41, 2):
            pto.TLOAD(y, a[row])
            pto.TADD(total, total, x)
            pto.TLOAD(x, a[row + 1])
            pto.TADD(total, total, y)

    assert depth(prefetch, double_buffer=False) <= 42


@pto.kernel
def stages(out: pto.Tensor, a: pto.Tensor, keep_all: pto.Const):
    tiles = [pto.Tile(a.dtype, (256, 64)) for _ in range(6)]
    for tile in tiles:
        tile.set_valid(100, 64)
    pto.TLOAD(tiles[0], a)
    for step in tuple(range(5)):
        pto.TADDS(tiles[step + 1], tiles[step], 1)
    if keep_all:
        for tile in tiles[:-1]:
            pto.TADD(tiles[-1], tiles[-1], tile)
    pto.TSTORE(out, tiles[-1])


@on_chips
def test_tiles_share_bytes_when_their_lives_do_not_meet(target):
    out = np.zeros_like(A)
    stages.run(out, A, False, backend="sim", target=target)
    np.testing.assert_array_equal(out, A + 5)


def test_what_does_not_fit_is_refused_with_sizes():
    out = np.zeros_like(A)
    with pytest.raises(KernelError, match=r"need 393216 bytes of the Vec buffer.*196608.*188416.*65536") as caught:
        stages.run(out, A, True, backend="sim", target="a2a3")
    assert "TADD" in caught.value.location.text
    stages.run(out, A, True, backend="sim")
    np.testing.assert_array_equal(out, 6 * A + 15)


def test_the_output_is_a_manual_program_and_the_input_is_untouched():
    program, values = add.bind(np.zeros_like(A), A, target="a2a3")
    before = ir.format_program(program)
    explicit = schedule(program)
    assert explicit.manual and ir.format_program(program) == before
    sim.load(explicit)(3, *values)
    np.testing.assert_array_equal(values[0], 2 * A)


@on_chips
@pytest.mark.parametrize(
    "span",
    [
        lambda i, n: (i * 3, 4),
        lambda i, n: (40 - i * 3, 4),
        lambda i, n: (i // 2 * 4, 4),
        lambda i, n: (i * n, n + 1),
        lambda i, n: (i * (n - 3), 1),
        lambda i, n: (min(i * 4, 8), 4),
        lambda i, n: (i * 4, max(n + 2, 4)),
    ],
)
def test_stores_that_overlap_between_rounds_are_ordered(span, target):
    @pto.kernel
    def overlapping(out: pto.Tensor, a: pto.Tensor, n: int):
        x = pto.Tile(a.dtype, (8, 64))
        for i in range(6):
            start, length = span(i, n)
            x.set_valid(length, 64)
            pto.TEXPANDS(x, i + 1)
            pto.TSTORE(out[start : start + length], x)

    out, expected = np.zeros_like(A), np.zeros_like(A)
    overlapping.run(out, A, 3, backend="sim", target=target)
    for i in range(6):
        start, length = span(i, 3)
        expected[start : start + length] = i + 1
    np.testing.assert_array_equal(out, expected)
