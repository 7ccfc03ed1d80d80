"""Sum a vector over several devices, each of which only ever sends to its right neighbour."""

import numpy as np

import ptokit.lang as pto

CHUNK = 4096
SIGNAL_STRIDE = 16  # Each core's signal has 64 bytes to itself.


def segment(x: pto.Tensor, number: int):
    """Each core has a ring of its own, with a segment for each device."""
    parts = pto.core_count() * pto.device_count()
    part = pto.core_id() * pto.device_count() + number % pto.device_count()
    return x[len(x) * part // parts : len(x) * (part + 1) // parts]


@pto.kernel
def ring_all_reduce_kernel(x: pto.Tensor, signals: pto.Tensor):
    """A segment goes round once, gathering the sum, and then the sum goes round."""
    me, count = pto.device_id(), pto.device_count()
    right, arrived = (me + 1) % count, signals[pto.core_id(), 0:1]
    ping, pong = pto.Tile(x.dtype, (1, CHUNK)), pto.Tile(x.dtype, (1, CHUNK))
    for step in range(2 * (count - 1)):
        sent = segment(x, me - step)
        if step < count - 1:
            pto.comm.TPUT(sent.on(right), sent, ping, pong, pto.AtomicType.AtomicAdd)
        else:
            pto.comm.TPUT(sent.on(right), sent, ping, pong)
        pto.comm.TNOTIFY(arrived.on(right), 1, pto.NotifyOp.AtomicAdd)
        pto.comm.TWAIT(arrived, step + 1, pto.WaitCmp.GE)


def arguments(x, cores=1):
    return x.copy(), np.zeros((len(x), cores, SIGNAL_STRIDE), np.int32)


def all_reduce(x, cores=1, **launch):
    """Row d of x is device d's vector. Every row of the result is their sum, with the same bits."""
    total, signals = arguments(x, cores)
    ring_all_reduce_kernel.run(total, signals, devices=len(x), cores=cores, **launch)
    return total


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((4, 100_000), np.float32)
    for backend, target in (("sim", "a5"), ("cpu", None)):
        error = np.abs(all_reduce(x, cores=2, backend=backend, target=target) - x.sum(axis=0, dtype=np.float64)).max()
        print(f"{backend}: largest error {error:.1e}")
