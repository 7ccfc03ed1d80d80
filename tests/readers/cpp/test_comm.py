"""C++ kernels on several devices."""

import re

import numpy as np
import pytest
from support import devices as kernels
from support.cpp_files import needs_compiler

import ptokit
import ptokit.lang as pto
from ptokit import KernelError

pytestmark = [needs_compiler, pytest.mark.files]

SOURCE = """\
#include <pto/pto-inst.hpp>
using namespace pto;

template <typename T>
T* on(T* own, uint64_t* windows, int rank, int peer) { return own + int64_t(windows[peer] - windows[rank]) / 4; }

extern "C" __global__ AICORE void shift(float* x, int32_t* flag, uint64_t* windows, int rank, int mistake)
{
    using Row = GlobalTensor<float, Shape<1, 1, 1, 1, 8>, Stride<8, 8, 8, 8, 1>>;
    Tile<TileType::Vec, float, 1, 8> stage;
    TASSIGN(stage, 0);
    Row own(x), arrived(x + 8), kept(x + 16), sent(on(x + 8, windows, rank, (rank + 1) % 3));
    comm::Signal mine(flag), theirs(on(flag, windows, rank, (rank + 1) % 3));
    comm::TPUT(sent, own, stage);
    if (mistake != 1) {
        pipe_barrier(PIPE_ALL);
    }
    comm::TNOTIFY(theirs, 1, comm::NotifyOp::AtomicAdd);
    comm::TWAIT(mistake == 3 ? theirs : mine, mistake == 2 ? 2 : 1, comm::WaitCmp::GE);
    comm::TGET(kept, arrived, stage);
}
"""


def test_a_kernel_reaches_its_peers_through_their_windows(tmp_path):
    (tmp_path / "shift.cpp").write_text(SOURCE, "utf-8")
    kernel, x = ptokit.from_file(tmp_path / "shift.cpp"), np.arange(72, dtype=np.float32).reshape(3, 3, 8)

    def run(mistake):
        flags = np.zeros((3, 1), np.int32)
        kernel.run(x, flags, kernel.peer_addresses(0, 3), range(3), mistake, target="a2a3", devices=3)

    run(0)
    np.testing.assert_array_equal(x[:, 2], np.roll(x[:, 0], 1, 0))
    with pytest.raises(KernelError, match=r"(?s)a signal overtakes its data.*line 20.*line 14.*line 18"):
        run(1)
    with pytest.raises(KernelError, match=r"(?s)deadlock: core 0 on device 0.*line 19.*device 2"):
        run(2)
    with pytest.raises(KernelError, match="device 0 names flag on device 1"):
        run(3)


PARTS = (kernels.get, kernels.asynchronous, kernels.relay, kernels.all_gather, kernels.all_to_all, kernels.all_reduce)


@pto.kernel
def everything(out: pto.Tensor, x: pto.Tensor, flags: pto.Tensor):
    for at, part in enumerate(PARTS):
        part.function(out[at], x, flags[at], 2)


@pytest.mark.slow
def test_an_export_of_every_instruction_is_read_back(tmp_path):
    _, x, _ = kernels.arguments(3)
    arrays = {"out": np.zeros((3, len(PARTS), 5, 70), np.float32), "x": x, "flags": np.zeros((3, 6, 16), np.int32)}
    everything.export(tmp_path, *arrays.values(), devices=3, target="a5")
    kernel = ptokit.from_file(tmp_path / "everything.cpp", entry="everything_kernel")
    values = arrays | {"device": range(3)}
    values |= {f"{name}_peers": kernel.peer_addresses(at, 3) for at, name in enumerate(arrays)}
    for name in kernel.parameter_names("a5"):
        if extent := re.fullmatch(r"(\w+)_shape(\d)", name):
            values[name] = arrays[extent[1]].shape[int(extent[2])]
    kernel.run(*map(values.get, kernel.parameter_names("a5")), target="a5", devices=3)
    for at, part in enumerate(PARTS):
        np.testing.assert_array_equal(arrays["out"][:, at], kernels.EXPECTED[part](x), part.__name__)
