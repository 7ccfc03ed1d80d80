"""A call that repeats an earlier one is replayed natively, and must give just what the long way gives."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest

import ptokit
import ptokit.numpy as pnp
from ptokit.backends import device
from ptokit.backends.device import Cpu
from ptokit.ops import shortcuts

pytestmark = pytest.mark.filterwarnings("ignore:All-NaN")

CALLS = {
    "topk": lambda x: ptokit.topk(x, 3),
    "top 1": lambda x: ptokit.topk(x, 1, 0),
    "sort": lambda x: ptokit.sort(x, descending=True),
    "kthvalue": lambda x: ptokit.kthvalue(x, np.int64(2), 0, keepdims=True),
    "median": lambda x: ptokit.median(x),
    "nanmedian": lambda x: ptokit.nanmedian(x),
    "quantile": lambda x: ptokit.quantile(x, 0.3),
    "numpy median": lambda x: pnp.median(x, -1),
    "numpy nanmedian": lambda x: pnp.nanmedian(x, -1),
    "numpy sort": lambda x: pnp.sort(x),
    "numpy argsort": lambda x: pnp.argsort(x, 0),
}
PORTABLE = ("sort", "numpy median", "numpy sort")  # Under emulation each kernel compiles for many seconds.
LAYOUTS = {
    "row": lambda x: x[0],
    "matrix": lambda x: x,
    "backwards": lambda x: x[::-1, ::-2],
    "transposed": lambda x: x.T,
}


def samples(dtype, count=6):
    random = np.random.default_rng(1)
    for number in range(count):
        x = random.integers(-20, 20, (4, 30)).astype(dtype)
        if number % 3 == 2 and x.dtype.kind in "fm":
            x[random.random(x.shape) < 0.2] = np.array("nan" if x.dtype.kind == "f" else "NaT").astype(dtype)
        yield x


def described(result):
    parts = result if isinstance(result, tuple) else (result,)
    return type(result), [(type(part), part.dtype, part.shape, np.asarray(part).tobytes()) for part in parts]


def the_long_way(call, x):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shortcuts, "_taking_notes", lambda: True)
        return call(x)


def is_replayed(call, x):
    launches = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Cpu, "launch", lambda *arguments, **constants: launches.append(arguments))
        call(x)
    return not launches


def practise(call, x):
    for _ in range(3):
        call(x)


@pytest.mark.parametrize("dtype", ["f4", *(pytest.param(name, marks=pytest.mark.slow) for name in ("i8", "m8[s]"))])
@pytest.mark.parametrize(
    "call",
    [pytest.param(call, id=name, marks=[pytest.mark.portable] * (name in PORTABLE)) for name, call in CALLS.items()],
)
def test_a_replay_gives_what_the_long_way_gives(call, dtype):
    for layout in LAYOUTS.values():
        for x in map(layout, samples(dtype)):
            assert described(call(x)) == described(the_long_way(call, x))
    assert is_replayed(call, next(samples(dtype))[0])


def test_a_row_that_cores_share_is_replayed(threads):
    threads(2)
    first, second = np.random.default_rng(0).random((2, 600_000), np.float32)
    order = np.argsort(second, kind="stable")
    for call, wanted in (
        (lambda x: ptokit.kthvalue(x, 1001), order[1000]),
        (lambda x: ptokit.topk(x, 9, largest=False), order[:9]),
    ):
        practise(call, first)
        assert is_replayed(call, second)
        np.testing.assert_array_equal(call(second).indices, wanted)


def test_inputs_that_must_be_copied_are_read_afresh_each_time():
    for x in samples("f4"):
        unaligned = np.frombuffer(b"." + x[0].tobytes(), x.dtype, offset=1)
        for awkward in (x[0].astype(">f4"), unaligned, x[0], x[:, :7]):
            np.testing.assert_array_equal(pnp.sort(awkward, None), np.sort(awkward, None))


def test_options_that_are_equal_but_of_another_type_are_not_confused():
    x = np.arange(9, dtype=np.float32)
    practise(lambda x: (ptokit.topk(x, 1), pnp.quantile(x, 0.5), pnp.quantile(x, np.float32(0.5))), x)
    with pytest.raises(TypeError, match="k must be an integer"):
        ptokit.topk(x, 1.0)
    with pytest.raises(ValueError, match="k must be"):
        ptokit.topk(x, 1 + 2**64)
    with pytest.raises(ValueError, match="range"):
        pnp.quantile(x, np.float32(0.5).view(np.int32))
    assert (pnp.quantile(x, 0.5).dtype, pnp.quantile(x, [0.5]).dtype) == (np.float32, np.float64)


@pytest.mark.parametrize("q", [[0.25], np.array([0.25])], ids=["list", "array"])
def test_an_option_that_is_changed_in_place_is_seen(q):
    x = np.arange(9, dtype=np.float32)
    practise(lambda x: pnp.quantile(x, q), x)
    q[0] = 0.75
    assert pnp.quantile(x, q).tolist() == [6]


def test_a_row_of_nans_is_warned_of_every_time():
    x = np.float32([[1, np.nan, 2], [3, 4, 8]])
    practise(CALLS["numpy nanmedian"], x)
    x[0] = np.nan
    with pytest.warns(RuntimeWarning, match="All-NaN") as caught:
        np.testing.assert_array_equal(CALLS["numpy nanmedian"](x), [np.nan, 4])
    assert caught[0].filename == __file__


def test_times_keep_their_own_unit():
    ticks = np.arange(5)
    for unit in ("s", "s", "s", "s", "ms", "ms", "s"):
        x = ticks.astype(f"m8[{unit}]")
        assert described(pnp.sort(x)) == described(x)


def test_out_is_written_every_time():
    out = np.empty(4, np.float32)
    for x in samples("f4"):
        out[:] = 0
        assert pnp.median(x, 1, out) is out
        np.testing.assert_array_equal(out, np.median(x, 1))


def test_a_small_call_that_was_shared_among_threads_heeds_a_later_limit(threads):
    shortcuts._remembered.clear()
    x = np.random.default_rng(0).random((40, 200), np.float32)
    threads(2)
    practise(ptokit.sort, x)
    assert is_replayed(ptokit.sort, x)
    threads(1)
    assert not is_replayed(ptokit.sort, x)


def test_replays_leak_nothing():
    x = next(samples("f4"))[0]
    calls = [CALLS[name] for name in ("topk", "kthvalue", "median", "numpy median")]
    for call in calls:
        practise(call, x)
    gc.collect()
    tracemalloc.start()
    for _ in range(2000):
        for call in calls:
            call(x)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 16_000


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_tensors_are_replayed_unless_they_are_more_than_their_memory(dtype):
    torch = pytest.importorskip("torch")
    for x in samples("f4"):
        whole = torch.from_numpy(x).to(getattr(torch, dtype))
        for t in (whole, whole[1, 3:], whole.T):
            values, indices = ptokit.sort(t)
            torch.testing.assert_close((values, indices), tuple(torch.sort(t, stable=True)), equal_nan=True)
            torch.testing.assert_close(ptokit.kthvalue(t, 2).values, values[..., 1], equal_nan=True)
    assert is_replayed(ptokit.sort, t)
    assert torch.equal(ptokit.sort(t._neg_view()).indices, torch.sort(-t, stable=True).indices)
    assert ptokit.sort(t.clone().requires_grad_()).values.grad_fn is not None
    assert ptokit.sort(t.to("meta")).values.is_meta
    with pytest.raises(TypeError, match="layout"):
        ptokit.sort(t.to_sparse())


def test_a_replay_keeps_its_kernels_alive(monkeypatch):
    """Of two threads that load a kernel at once, one replaces the other's copy."""
    monkeypatch.setattr(device, "_loaded", {})
    shortcuts._remembered.clear()  # The runtime has its address, so it cannot be replaced.
    x = np.float32([3, 1, 2])
    for _ in range(4):
        ptokit.topk(x, 2)
    kernels = [weakref.ref(launch.__self__) for launch in device._loaded.values()]
    device._loaded.clear()
    gc.collect()
    assert kernels and all(kernel() for kernel in kernels)
    assert ptokit.topk(x, 2).indices.tolist() == [0, 2]
