"""A split kernel gives the bits of the unsplit one, under all of the simulator's checks."""

import ml_dtypes
import numpy as np
import pytest
from support.mixed_writer import Writer, check

import ptokit.lang as pto
from ptokit import ir
from ptokit.errors import KernelError
from ptokit.passes.ascend import groups

SHAPE = (32, 32)
on_both_chips = pytest.mark.parametrize("target", ["a2a3", "a5"])


@pytest.mark.parametrize("seed", [3, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(20, 40))])
def test_random_kernels(seed, tmp_path):
    check(Writer(seed), tmp_path, ("a2a3", "a5")[seed % 2])


@pto.kernel
def case(out: pto.Tensor, x: pto.Tensor, body: pto.Const):
    body(out, x)


def split(body, target, rows=32, cores=1):
    """Check a kernel on five matrices, and return its statements for the cube and for the vector cores."""
    x = np.random.default_rng(0).integers(-3, 4, (5, rows, rows)).astype(np.float32)
    case.run(expected := x + 1, x, body, backend="sim", cores=cores)
    case.run(got := x + 1, x, body, backend="sim", cores=cores, target=target)
    assert got.tobytes() == expected.tobytes()
    return [list(ir.walk(half.body)) for half in ir.halves_of(case.bind(got, x, body, target=target)[0])]


def of(kind, statements):
    return [step for step in statements if isinstance(step, kind)]


def square(view):
    return pto.load(view, SHAPE) @ pto.load(view, SHAPE)


@pytest.mark.parametrize(
    ("finish", "shape"),
    [
        (lambda t: t - t.max(axis=1), (16, 32)),
        (lambda t: t - t.max(axis=0), (32, 16)),
        (lambda t: t + t.T, (32, 32)),
    ],
)
def test_the_vector_cores_share_along_an_axis_that_nothing_crosses(finish, shape):
    _, vector = split(lambda out, x: pto.store(out[0], finish(square(x[0]))), "a2a3", rows=19)
    assert of(ir.Declare, vector)[0].tile.shape == shape


def two_layers(out, x):
    scale = pto.load(x[0, :32, :32], SHAPE) * 0.5
    for at in range(x.shape[0]):
        hidden = pto.maximum(scale @ pto.load(x[at, :32, :32], SHAPE), 0)
        pto.store(out[at, :32, :32], hidden @ pto.load(x[1, :32, :32], SHAPE) + hidden)


def test_a_loop_runs_ahead_of_its_answers_and_a5_keeps_whole_tiles_on_the_chip():
    for target in ("a2a3", "a5"):
        cube, _ = split(two_layers, target)
        fifos = {step.fifo.name: step.fifo.on_chip for step in of(ir.OpenFifo, cube)}
        assert fifos == {"to_cube": False, "to_vector": target == "a5", "to_cube_late": target == "a5"}
        assert len(of(ir.Pop, ir.walk(of(ir.For, cube)[0].body))) == 1  # `scale` crosses once, before the loop.


def through_memory(out, x):
    pto.store(out[0], square(x[0]))
    pto.store(out[1].T, pto.load(out[0], SHAPE) + 1)
    pto.store(out[2], pto.load(out[1], SHAPE) * 2)
    pto.store(out[0], square(out[2]))


@on_both_chips
def test_the_cores_meet_between_accesses_to_one_tensor(target):
    assert len(of(ir.SetCoreFlag, split(through_memory, target, rows=21)[0])) == 3


def test_the_simulator_would_see_a_meeting_that_was_left_out(monkeypatch):
    monkeypatch.setattr(groups, "with_meetings", lambda program, *others: program.body)
    with pytest.raises(KernelError, match="race between cores"):
        split(lambda out, x: through_memory(out, x), "a2a3")


def test_rows_that_stay_with_one_core_need_no_meeting():
    def body(out, x):
        for at in range(5):
            pto.store(out[at % 2], pto.load(out[0], SHAPE) + square(x[at]))

    assert not of(ir.CoreFlag, split(body, "a2a3")[0])


def steered(out, x):
    t, rounds = square(x[0]), 0
    while abs(t).max() > 1 and rounds < 4:
        t, rounds = (t * 0.125) @ pto.load(x[int(abs(t[0, 1])) % 5], SHAPE), rounds + 1
    print("rounds", rounds)
    pto.store(out[0], t)


@on_both_chips
def test_a_number_from_a_tile_steers_the_cube_and_is_printed_once(target, capsys):
    assert of(ir.ReadElement, split(steered, target, rows=7)[0])
    assert capsys.readouterr().out.count("rounds") == 2


@pytest.mark.slow
def test_a_barrier_joins_whole_groups():
    def body(out, x):
        pto.store(out[pto.core_id()], square(x[pto.core_id()]) + 1)
        pto.SYNCALL()
        pto.store(out[2 + pto.core_id()], square(out[1 - pto.core_id()]))

    split(body, "a2a3", cores=2)


def by_windows(out, x):
    mat, total = pto.Tile(np.float32, SHAPE, loc=pto.TileType.Mat), pto.Tile(np.float32, SHAPE, loc=pto.TileType.Acc)
    left, right = (pto.Tile(np.float32, SHAPE, loc=loc) for loc in (pto.TileType.Left, pto.TileType.Right))
    for row in (0, 16):
        pto.TINSERT(mat, pto.load(x[0, row : row + 16], (16, 32)) + 1, row, 0)
    pto.TMOV(left, mat)
    other, corner = pto.Tile(np.float32, SHAPE, loc=pto.TileType.Mat), pto.Tile(np.float32, (16, 16))
    pto.TEXTRACT(other, pto.load(x.reshape(-1, 32)[:64], (64, 32)), 8, 0)
    pto.TMOV(right, other)
    pto.TMATMUL(total, left, right)
    pto.TEXTRACT(corner, total, 16, 16)
    pto.store(out[0, :16, :16], corner)


@pytest.mark.slow
@on_both_chips
def test_windows_cross_between_the_cores(target):
    split(by_windows, target)


@pytest.mark.slow
@on_both_chips
@pytest.mark.parametrize(
    ("dtype", "sides"),
    [(np.int8, (5, 7, 3)), (np.float16, (1, 40, 24)), (ml_dtypes.bfloat16, (9, 1, 1)), (np.float32, (2, 16, 130))],
)
def test_factors_of_any_type_and_shape_cross(target, dtype, sides):
    @pto.kernel
    def product(out: pto.Tensor, a: pto.Tensor, b: pto.Tensor):
        pto.store(out, -pto.load(a, sides[:2]) @ abs(pto.load(b, sides[1:])) + 1)

    a, b = (np.random.default_rng(0).integers(-9, 9, shape) for shape in (sides[:2], sides[1:]))
    out = np.zeros(sides[::2], np.int32 if dtype is np.int8 else np.float32)
    product.run(out, a.astype(dtype), b.astype(dtype), backend="sim", target=target)
    assert np.array_equal(out, -a @ abs(b) + 1)


def test_a_fault_quotes_the_whole_tile():
    def body(out, x):
        pto.store(out[0, 1:], square(x[0]) + 1)

    x = np.zeros((1, 21, 21), np.float32)
    with pytest.raises(KernelError, match="valid region is 21 × 21 but the view is 20 × 21"):
        case.run(x.copy(), x, body, backend="sim", target="a2a3")


def test_an_exchange_that_both_vector_cores_would_make_is_refused():
    @pto.kernel
    def claim(out: pto.Tensor, x: pto.Tensor, locks: pto.Tensor):
        zero, before = pto.full(8, 0, np.int32), pto.full(8, 0, np.int32)
        pto.MGATHER_CAS(before, locks, pto.arange(8), zero, zero + 1)
        pto.store(out, square(x) + float(before[0, 0]))

    x = np.zeros(SHAPE, np.float32)
    with pytest.raises(KernelError, match="both vector cores need what this MGATHER_CAS returns"):
        claim.run(x.copy(), x, np.zeros(8, np.int32), target="a5")
