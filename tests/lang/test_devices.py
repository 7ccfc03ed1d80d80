"""Several devices, on the simulator and the CPU."""

import numpy as np
import pytest
from support import ROOT
from support import devices as kernels
from support.devices import ADD, EXPECTED, GE, arguments, right_neighbour

import ptokit.lang as pto
from ptokit import KernelError
from ptokit.reference.example import output_of

WAYS = [{"backend": "sim"}, {"backend": "sim", "target": "a2a3"}, {"backend": "sim", "target": "a5"}, {}]
both_backends = pytest.mark.parametrize("backend", ["sim", "cpu"])


@pytest.mark.parametrize("kernel", EXPECTED, ids=lambda kernel: kernel.__name__)
def test_each_instruction_agrees_with_numpy(kernel):
    for way, devices, tiles in zip(WAYS, (1, 3, 4, 3), (1, 1, 2, 1), strict=True):
        out, x, flags = arguments(devices)
        kernel.run(out, x, flags, tiles, devices=devices, **way)
        np.testing.assert_array_equal(out, EXPECTED[kernel](x), str(way))


@both_backends
@pytest.mark.parametrize(("op", "combine"), [("Sum", np.add), ("Max", np.maximum), ("Min", np.minimum)])
def test_a_reduction_starts_at_its_root_and_then_rises(backend, op, combine):
    @pto.kernel
    def reduce(out: pto.Tensor, x: pto.Tensor):
        group = pto.comm.ParallelGroup(x, pto.device_id())
        pto.comm.TREDUCE(group, out, *kernels.stages(x.dtype, 2), op=pto.ReduceOp[op])

    x = np.random.default_rng(0).standard_normal((4, 3, 50)).astype(np.float16)
    out = np.zeros_like(x)
    reduce.run(out, x, devices=4, backend=backend)
    for root in range(4):
        expected = x[root]
        for other in np.delete(x, root, 0):
            expected = combine(expected, other)
        np.testing.assert_array_equal(out[root], expected)


@both_backends
@pytest.mark.parametrize("layout", [np.asfortranarray, lambda a: a.astype(">f4"), lambda a: a[::-1].copy()[::-1]])
def test_any_layout_gives_the_same_result(backend, layout):
    out, x, flags = arguments(3)
    out = layout(out)
    kernels.all_reduce.run(out, layout(x), flags, 1, devices=3, backend=backend)
    np.testing.assert_array_equal(out, EXPECTED[kernels.all_reduce](x))


@both_backends
def test_cores_and_syncall_belong_to_one_device(backend, capsys):
    @pto.kernel
    def count(out: pto.Tensor, shared: pto.Tensor):
        me, core = pto.device_id(), pto.core_id()
        for turn in range(me + 1):  # Each device has its own number of barriers.
            shared[core] = 100 * me + 10 * turn + core
            pto.SYNCALL()
            out[core] = shared[(core + 1) % pto.core_count()]
            pto.SYNCALL()
        if core == 1:
            print(me, pto.device_count(), pto.core_count())

    out = np.zeros((3, 2), np.int32)
    count.run(out, np.zeros_like(out), devices=3, cores=2, backend=backend)
    assert out.tolist() == [[1, 0], [111, 110], [221, 220]]
    assert capsys.readouterr().out == "0 3 2\n1 3 2\n2 3 2\n"


@both_backends
def test_without_devices_there_is_one(backend):
    out, x, flags = (array[0] for array in arguments(1))
    kernels.all_reduce.run(out, x, flags, 1, backend=backend)
    np.testing.assert_array_equal(out, x)


@both_backends
@pytest.mark.parametrize("cmp", pto.WaitCmp)
def test_a_test_asks_every_element(backend, cmp):
    @pto.kernel
    def ask(answers: pto.Tensor, signals: pto.Tensor, cmp: pto.Const):
        for case in range(len(signals)):
            answers[case] = pto.comm.TTEST(signals[case], 5, cmp)

    signals = np.array([[4, 4], [5, 5], [6, 6], [4, 5], [5, 6], [6, -4]], np.int32)
    answers = np.zeros(len(signals), bool)
    ask.run(answers, signals, cmp, backend=backend)
    np.testing.assert_array_equal(answers, getattr(signals, f"__{cmp.name.lower()}__")(5).all(axis=1))


@pto.kernel
def product_for_a_peer(out: pto.Tensor, inbox: pto.Tensor, a: pto.Tensor, flags: pto.Tensor):
    mine = pto.load(a, (16, 16))
    pto.store(inbox.on(right_neighbour()), mine @ mine)
    pto.comm.TNOTIFY(flags[0:1].on(right_neighbour()), 1, ADD)
    pto.comm.TWAIT(flags[0:1], 1, GE)
    pto.store(out, pto.load(inbox, (16, 16)) @ mine + 1.0)


@pytest.mark.parametrize("way", WAYS)
def test_a_signal_stands_for_the_cube_and_the_vector_cores(way):
    a = np.random.default_rng(0).integers(-3, 3, (2, 16, 16)).astype(np.float32)
    out = np.zeros_like(a)
    product_for_a_peer.run(out, np.zeros_like(a), a, np.zeros((2, 1), np.int32), devices=2, **way)
    np.testing.assert_array_equal(out, (a @ a)[::-1] @ a + 1)


@both_backends
def test_the_cores_of_a_manual_group_wait_apart(backend):
    @pto.kernel(manual=True)
    def chain(flags: pto.Tensor):
        if pto.on_cube():
            pto.comm.TNOTIFY(flags[1:2].on(right_neighbour()), 1, ADD)
        else:
            own = pto.subcore_id()
            pto.comm.TWAIT(flags[own : own + 1], 1, GE)
            if own == 1:
                pto.comm.TNOTIFY(flags[0:1], 5, ADD)

    flags = np.zeros((2, 2), np.int32)
    chain.run(flags, devices=2, backend=backend)
    assert flags.tolist() == [[5, 1], [5, 1]]


@both_backends
@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda x, t: x.on(pto.device_id() + 1), "there is no device 2; take it modulo"),
        (lambda x, t: pto.comm.TPUT(x[0], x[1].on(1), t), "src lies in this device's own memory, but device 0"),
        (lambda x, t: pto.comm.TGET(x[0, :3], x[1].on(1), t), "dst is 1 × 3, but must be 1 × 8"),
        (lambda x, t: pto.comm.TWAIT(x[0].on(0), 0, GE), "device 1 names x on device 0"),
        (lambda x, t: pto.comm.TNOTIFY(x[0], 1, ADD), "must be 1 × 1, a single element"),
        (lambda x, t: pto.comm.TNOTIFY(x[0, 0:1], 1, GE), "one of pto.NotifyOp"),
        (lambda x, t: pto.comm.TBROADCAST(pto.comm.ParallelGroup(x[0], 0), x[1], t), "only the root calls"),
        (lambda x, t: pto.comm.TGATHER(pto.comm.ParallelGroup(x[0], pto.device_id()), x[1], t), "all 2 members"),
        (lambda x, t: pto.comm.TGATHER(x, x, t), "takes a pto.comm.ParallelGroup"),
        (lambda x, t: pto.comm.TPUT(x, x, t, t), "as both stage and second_stage"),
        (lambda x, t: pto.comm.TPUT(x, x, pto.Tile(np.float32, (1, 8))), "of one type"),
        (lambda x, t: pto.comm.TPUT_ASYNC(x[:, :4], x[:, 4:], pto.comm.BuildAsyncSession(t, x)), "dst has gaps"),
        (lambda x, t: pto.comm.TSEND(x), "pto.comm has no TSEND"),
    ],
)
def test_a_misuse_is_named(backend, misuse, message):
    @pto.kernel
    def kernel(x: pto.Tensor):
        misuse(x, pto.Tile(np.int32, (1, 8)))

    with pytest.raises(KernelError, match=message):
        kernel.run(np.zeros((2, 2, 8), np.int32), devices=2, backend=backend)


def test_the_count_of_devices_is_checked():
    with pytest.raises(ValueError, match=r"axis 0 of each tensor counts the devices, but out has shape \(3, 5, 70\)"):
        kernels.put.run(*arguments(3), 1, devices=2)
    with pytest.raises(ValueError, match="devices must be from 1 to 64"):
        kernels.put.run(*arguments(3), 1, devices=0)


def test_a_parameter_may_be_called_devices():
    @pto.kernel
    def keep(out: pto.Tensor, devices: int):
        out[0] = devices

    out = np.zeros(1, np.int32)
    keep.run(out, devices=7, backend="sim")
    assert out[0] == 7


def test_the_example_in_the_manual():
    output_of((ROOT / "docs" / "devices.md").read_text("utf-8").split("```python\n")[1].split("```")[0])


def test_a_chip_refuses_a_view_whose_rows_are_scattered(tmp_path):
    @pto.kernel
    def turn(out: pto.Tensor, x: pto.Tensor):
        pto.comm.TPUT(out.on(0), x.T, pto.Tile(x.dtype, (8, 8)))

    with pytest.raises(KernelError, match="rows lie along the last axis of its tensor, and x's do not"):
        turn.export(tmp_path, np.zeros((1, 8, 8), np.int32), np.zeros((1, 8, 8), np.int32), devices=1)


def test_cuda_refuses(tmp_path):
    with pytest.raises(KernelError, match="the CUDA back end has neither devices="):
        kernels.put.export(tmp_path, *arguments(2), 1, devices=2, target="cuda")
