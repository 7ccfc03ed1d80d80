"""What cannot be exported is refused with its line and the reason, and nothing is written."""

import numpy as np
import pytest
from support.export_cases import CASES, loaded

import ptokit.lang as pto
from ptokit import KernelError
from ptokit.dtypes import F16, F32, F64, I32, I64


def gaps(out, a):
    index, x = pto.Tile(I32, (1, 64)), pto.Tile(a.dtype, (1, 64))
    pto.TEXPANDS(index, 0)
    pto.MSCATTER(out[:, :8], x, index, atomic=pto.ScatterAtomicOp.Max)


def doubled(out, a):
    pto.TSTORE(out, loaded(a) * 2)


def added(out, a):
    pto.TSTORE(out, loaded(a), atomic=pto.AtomicType.AtomicAdd)


def element(out, a):
    out[0, 0] = 1.0


def scaled(out, a):
    total = pto.Tile(F32, (32, 32), loc=pto.TileType.Acc)
    pto.TSTORE(out, total, 0.1)


def counted(out, a):
    x, merged, taken = loaded(a[:1], 1), pto.Tile(F32, (1, 64)), pto.Tile(I32, (1, 8))
    pto.TMRGSORT(merged, taken, x, x)
    out[0, 0] = taken[0, 0]


@pto.kernel
def calling(out: pto.Tensor, a: pto.Tensor, helper: pto.Const):
    helper(out, a)


@pytest.mark.parametrize(
    ("helper", "dtype", "line", "reason"),
    [
        (gaps, F32, "pto.MSCATTER", "no atomic Max"),
        (added, I64, "pto.TSTORE", "atomics on a2a3 take"),
        (doubled, F64, "* 2", "no arithmetic on it"),
        (element, F64, "out[0, 0]", "no float64"),
        (scaled, F16, "pto.TSTORE", "10 bits of mantissa"),
        (counted, F32, "pto.TMRGSORT", "only with exhausted=True"),
    ],
)
def test_refusal(tmp_path, helper, dtype, line, reason):
    with pytest.raises(KernelError, match=f"cannot be exported for a2a3: .*{reason}") as refusal:
        calling.export(tmp_path / "out", np.zeros((4, 64), dtype), np.zeros((4, 64), dtype), helper, target="a2a3")
    assert line in refusal.value.location.text
    assert not list(tmp_path.iterdir())


@pto.kernel
def swap(table: pto.Tensor):
    zeros = pto.Tile(I32, (1, 8))
    pto.TEXPANDS(zeros, 0)
    pto.MGATHER_CAS(zeros, table, zeros, zeros, zeros)


def test_compare_and_swap_is_for_one_core(tmp_path):
    with pytest.raises(KernelError, match="for one core only"):
        swap.export(tmp_path, np.zeros(8, I32), cores=2)


def test_a_fault_in_the_example_stops_the_export(tmp_path):
    out, a, n = CASES["manual"].arguments()
    with pytest.raises(KernelError, match="outside axis 0 of out"):
        CASES["manual"].kernel.export(tmp_path, out[:2], a, n)
    assert not list(tmp_path.iterdir())


@pto.kernel(manual=True)
def crowded(a: pto.Tensor):
    x = pto.Tile(I32, (1, 40 * 1024))
    pto.TASSIGN(x, 0)
    pto.TFILLPAD(x, x, 0, wait=pto.TEXPANDS(x, 1))


def test_a_manual_kernel_must_leave_room_for_a_rewrite(tmp_path):
    with pytest.raises(KernelError, match="takes 163840 bytes of the Vec buffer") as refusal:
        crowded.export(tmp_path, np.zeros(1, I32))
    assert "TFILLPAD" in refusal.value.location.text
