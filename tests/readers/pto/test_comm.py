"""A .pto kernel on several devices."""

import numpy as np
import pytest
from support.pto_text import function, line_of, loaded, matrix, module

import ptokit

ROW, SIGNAL, TILE = (
    "!pto.partition_tensor_view<1x64xf32>",
    "!pto.partition_tensor_view<1x1xi32>",
    "!pto.tile_buf<vec, 1x64xf32>",
)
# Each device sends its row to the next, and doubles the one that it receives.
RING = module(
    function(
        "ring",
        "%x: !pto.ptr<f32>, %inbox: !pto.ptr<f32>, %arrived: !pto.ptr<i32>, %table: !pto.ptr<i64>, %peer: i64",
        f"""%far = func.call @CommRemoteOffset_f32(%table, %peer) : (!pto.ptr<i64>, i64) -> index
        %their_inbox = pto.addptr %inbox, %far : !pto.ptr<f32> -> !pto.ptr<f32>
        %their_flag = pto.addptr %arrived, %far : !pto.ptr<i32> -> !pto.ptr<i32>
        {matrix("%mine", "%x", 1, 64)}
        {matrix("%theirs", "%their_inbox", 1, 64)}
        {matrix("%received", "%inbox", 1, 64)}
        {matrix("%tell", "%their_flag", 1, 1, "i32")}
        {matrix("%told", "%arrived", 1, 1, "i32")}
        %t = pto.alloc_tile @0 : {TILE}
        pto.comm.tput(%theirs, %mine, buf(%t) : {ROW}, {ROW}, {TILE}) {{atomicType = #pto<atomic_type atomic_none>}}
        pto.comm.tnotify(%tell, %c1 : {SIGNAL}, index) {{notifyOp = #pto<notify_op atomic_add>}}
        pto.comm.twait(%told, %c1 : {SIGNAL}, index) {{cmp = #pto<wait_cmp ge>}}
        tload %received -> %t
        tadd %t, %t -> %t
        tstore %t -> %mine""",
    ),
    "func.func private @CommRemoteOffset_f32(%table: !pto.ptr<i64>, %peer: i64) -> index { pto.trap }",
)
X = np.arange(3 * 64, dtype=np.float32).reshape(3, 4, 16)


def passed_round(kernel, backend):
    x = X.copy()
    kernel.run(x, np.zeros_like(x), np.zeros(3, np.int32), np.zeros(3, np.int64), [1, 2, 0], backend=backend, devices=3)
    return x


@pytest.mark.parametrize("backend", ["sim", "cpu"])
def test_a_ring_of_devices(tmp_path, backend):
    np.testing.assert_array_equal(passed_round(loaded(tmp_path, RING), backend), 2 * np.roll(X, 1, axis=0))


@pytest.mark.parametrize(
    ("dropped", "message", "piece"), [("twait", "race", "pto.tload"), ("tnotify", "deadlock", "twait")]
)
def test_faulty_twins(tmp_path, dropped, message, piece):
    with pytest.raises(ptokit.KernelError, match=message) as caught:
        passed_round(loaded(tmp_path, RING.replace(f"pto.comm.{dropped}", "// ")), "sim")
    assert f"line {line_of(RING, piece)}," in str(caught.value)
