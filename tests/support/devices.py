"""Kernels that use each instruction between devices, with what NumPy says they give."""

import numpy as np

import ptokit.lang as pto

ADD, GE = pto.NotifyOp.AtomicAdd, pto.WaitCmp.GE


def right_neighbour():
    return (pto.device_id() + 1) % pto.device_count()


def meet(flags, times=1):
    """All devices have come here so many times."""
    for device in range(pto.device_count()):
        pto.comm.TNOTIFY(flags[pto.device_id() : pto.device_id() + 1].on(device), 1, ADD)
    pto.comm.TWAIT(flags[: pto.device_count()], times, GE)


def stages(dtype, count):
    return [pto.Tile(dtype, (2, 32)) for _ in tuple(range(count))]


@pto.kernel
def put(out: pto.Tensor, x: pto.Tensor, flags: pto.Tensor, tiles: pto.Const):
    pto.comm.TPUT(out.on(right_neighbour()), x, *stages(x.dtype, tiles))


@pto.kernel
def add_to_first(out: pto.Tensor, x: pto.Tensor, flags: pto.Tensor, tiles: pto.Const):
    pto.comm.TPUT(out.on(0), x, *stages(x.dtype, tiles), atomic=pto.AtomicType.AtomicAdd)


@pto.kernel
def get(out: pto.Tensor, x: pto.Tensor, flags: pto.Tensor, tiles: pto.Const):
    pto.comm.TGET(out, x.on(right_neighbour()), *stages(x.dtype, tiles))


@pto.kernel
def asynchronous(out: pto.Tensor, x: pto.Tensor, flags: pto.Tensor, tiles: pto.Const):
    session = pto.comm.BuildAsyncSession(pto.Tile(np.uint8, (1, 256)), flags)
    event = 0
    for row in range(1, x.shape[0]):
        event.Wait(session)
        event = pto.comm.TPUT_ASYNC(out[row].on(right_neighbour()), x[row], session)
    left = (pto.device_id() - 1) % pto.device_count()
    event = pto.comm.TGET_ASYNC(out[0], x[0].on(left), session)
    while not event.Test(session):
        pass


@pto.kernel
def relay(out: pto.Tensor, x: pto.Tensor, flags: pto.Tensor, tiles: pto.Const):
    """Each device adds its x to the sum of those after it, so the first to start has the longest wait."""
    me = pto.device_id()
    total = pto.load(x, (8, 96))
    if me < pto.device_count() - 1:
        while not pto.comm.TTEST(flags[0:1], 7, pto.WaitCmp.EQ):
            pass
        total = total + pto.load(out.on(me + 1), (8, 96))
    pto.store(out, total)
    if me > 0:
        pto.comm.TNOTIFY(flags[0:1].on(me - 1), 7, pto.NotifyOp.Set)


@pto.kernel
def broadcast(out: pto.Tensor, x: pto.Tensor, flags: pto.Tensor, tiles: pto.Const):
    if pto.device_id() == pto.device_count() - 1:
        pto.comm.TBROADCAST(pto.comm.ParallelGroup(out, pto.device_id()), x, *stages(x.dtype, tiles))


@pto.kernel
def all_gather(out: pto.Tensor, x: pto.Tensor, flags: pto.Tensor, tiles: pto.Const):
    group = pto.comm.ParallelGroup(x[0:1], pto.device_id())
    pto.comm.TGATHER(group, out[: pto.device_count()], *stages(x.dtype, tiles))


@pto.kernel
def all_to_all(out: pto.Tensor, x: pto.Tensor, flags: pto.Tensor, tiles: pto.Const):
    group = pto.comm.ParallelGroup(out[pto.device_id()], pto.device_id())
    pto.comm.TSCATTER(group, x[: pto.device_count()], *stages(x.dtype, tiles))


@pto.kernel
def all_reduce(out: pto.Tensor, x: pto.Tensor, flags: pto.Tensor, tiles: pto.Const):
    """In place on the last device, which then hands the sum to the others."""
    acc, *rest = stages(x.dtype, 1 + tiles)
    pto.comm.TPUT(out, x, acc)
    meet(flags)
    if pto.device_id() == pto.device_count() - 1:
        group = pto.comm.ParallelGroup(out, pto.device_id())
        pto.comm.TREDUCE(group, out, acc, *rest, pto.ReduceOp.Sum)
        pto.comm.TBROADCAST(group, out, acc)
    meet(flags, 2)


def _padded(rows, like):
    out = np.zeros_like(like)
    out[:, : rows.shape[1]] = rows
    return out


EXPECTED = {
    put: lambda x: np.roll(x, 1, 0),
    add_to_first: lambda x: np.concatenate([x.sum(0, keepdims=True), 0 * x[1:]]),
    get: lambda x: np.roll(x, -1, 0),
    asynchronous: lambda x: np.roll(x, 1, 0),
    relay: lambda x: x[::-1].cumsum(0)[::-1],
    broadcast: lambda x: np.broadcast_to(x[-1], x.shape),
    all_gather: lambda x: _padded(x[None, :, 0], x),
    all_to_all: lambda x: _padded(x[:, : len(x)].transpose(1, 0, 2), x),
    all_reduce: lambda x: np.broadcast_to(x.sum(0), x.shape),
}


def arguments(devices, dtype=np.float32):
    """Small integers, whose sums are exact in any order. The shape is no multiple of a stage's."""
    x = np.random.default_rng(devices).integers(-50, 50, (devices, 5, 70)).astype(dtype)
    return np.zeros_like(x), x, np.zeros((devices, 16), np.int32)
