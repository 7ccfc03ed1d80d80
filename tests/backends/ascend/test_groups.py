"""The export of kernels that run on groups of a cube core and two vector cores."""

import re

import numpy as np
import pytest
from support import groups
from support.groups import BOTH, BOTH_GM, RING, SIDE, UP_DOWN, matrices

import ptokit.lang as pto

A = matrices(5)


def exported(kernel, directory, *arguments, target, cores=1):
    """The cube's half, the vector cores' half with the launch, the header and the host program."""
    source, header, check = (
        path.read_text("utf-8") for path in kernel.export(directory, *arguments, target=target, cores=cores)[:3]
    )
    return *source.split("#ifdef __DAV_VEC__"), header, check


@pto.kernel
def shifted(out: pto.Tensor, a: pto.Tensor):
    matrix = pto.load(a[pto.core_id()], (SIDE, SIDE))
    pto.store(out[pto.core_id()], matrix @ matrix + 1)


@pytest.mark.parametrize(("target", "direction"), [("a2a3", "DIR_C2V"), ("a5", "DIR_C2V_GM")])
def test_an_automatic_kernel_gets_two_halves_and_a_workspace(tmp_path, target, direction):
    cube, vector, header, check = exported(shifted, tmp_path, A.copy(), A, target=target, cores=3)
    assert re.findall(r"(?:^ *|{ )(T[A-Z]+)[<(](?<!TASSIGN\()", cube, re.MULTILINE)[-4:] == [
        "TMATMUL",
        "TALLOC",
        "TSTORE",
        "TPUSH",
    ]
    assert re.findall(r"(?:^ *|{ )(T[A-Z]+)[<(](?<!TASSIGN\()", vector, re.MULTILINE) == [
        "TPOP",
        "TLOAD",
        "TFREE",
        "TADDS",
        "TSTORE",
    ]
    for half in (cube, vector):
        assert f"Fifo<0, {direction}, 4096, 4> to_vector(workspace + core_id() * 16384, 0, 0);" in half
    assert "shifted_workspace_bytes = 16384;" in header
    assert "check.allocate(3 * shifted_workspace_bytes)" in check
    assert ("rtGetC2cCtrlAddr" in vector) == ("set_ffts_base_addr" in vector) == (target == "a2a3")


def manual(kernel, directory, *constants, target, cores=1):
    arguments = np.zeros_like(A), A, np.zeros((cores, RING), np.uint8), *constants
    return exported(kernel, directory, *arguments, target=target, cores=cores)[:2]


def test_a5_gets_fractals_for_mat(tmp_path):
    _, vector = manual(groups.round_trip, tmp_path, BOTH, UP_DOWN, "late", target="a5")
    assert "TMOV(given_fractals, given);" in vector
    assert "TILE_UP_DOWN>(pipe, given_fractals);" in vector


def test_a5_gets_two_rings_for_both_gm(tmp_path):
    for half in manual(groups.round_trip, tmp_path, BOTH_GM, UP_DOWN, "late", target="a5"):
        assert "Fifo<4, DIR_C2V_GM, 4096, 2> pipe(ws, 4096, 0);" in half
        assert "Fifo<6, DIR_V2C_GM, 4096, 2> pipe_2(ws + 8192, 4096, 0);" in half


@pto.kernel(manual=True)
def handshake(out: pto.Tensor):
    if pto.on_cube():
        pto.set_core_flag(pto.Pipe.FIX, 3)
    else:
        pto.wait_core_flag(pto.Pipe.V, 3)


@pytest.mark.parametrize(
    ("target", "sets", "wait"),
    [
        ("a2a3", ["ffts_cross_core_sync(PIPE_FIX, getFFTSMsg(2, 3));"], "wait_flag_dev(3);"),
        ("a5", ["set_intra_block(PIPE_FIX, 3);", "set_intra_block(PIPE_FIX, 19);"], "wait_intra_block(PIPE_V, 3);"),
    ],
)
def test_each_chip_spells_its_flags(tmp_path, target, sets, wait):
    cube, vector, _, _ = exported(handshake, tmp_path, np.zeros(1, np.int32), target=target)
    assert all(line in cube for line in sets) and wait in vector


def test_a_barrier_of_a2a3s_cubes_is_built_for_whole_groups(tmp_path):
    @pto.kernel
    def twice(out: pto.Tensor, a: pto.Tensor):
        for source, place in ((a[0], pto.core_id()), (out[1 - pto.core_id()], 2 + pto.core_id())):
            pto.store(out[place], pto.load(source, (SIDE, SIDE)) @ pto.load(a[1], (SIDE, SIDE)))
            pto.SYNCALL()

    cube, vector, _, _ = exported(twice, tmp_path, A.copy(), A, target="a2a3", cores=2)
    assert "SYNCALL<SyncCoreType::AICOnly>();" in cube and "SYNCALL<" not in vector
