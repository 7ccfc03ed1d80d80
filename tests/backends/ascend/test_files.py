"""The files of an export. With PTOKIT_UPDATE_GOLDEN=1 the golden texts are written instead of compared."""

import os
import re
import runpy
import subprocess
from pathlib import Path
from shutil import which

import numpy as np
import pytest
from support.export_cases import CASES, sample

from ptokit import KernelError
from ptokit.backends.ascend.text import comment, identifier
from ptokit.cli import main
from ptokit.dtypes import F16, F32, I32, U16, U32
from ptokit.isa.removed import REMOVED, RENAMED

pytestmark = pytest.mark.files

GOLDEN = Path(__file__).with_name("golden")
KERNELS = runpy.run_path(str(GOLDEN / "kernels.py"))
add, A = KERNELS["add"], sample(F32, (20, 64))
EXAMPLES = {
    "add": (A, A.copy(), A.copy()),
    "signatures": (np.zeros(256, U32), np.zeros(64, F16), sample(U16, (64,)), A[0]),
    "extensions": (np.zeros(64, I32), sample(I32, (64,)), 3),
    "求和": (np.zeros(64, I32), sample(I32, (64,)), 40),
}


def body(path):
    """Without the first line, which vouches for the rest."""
    return path.read_bytes().partition(b"\n")[2]


@pytest.mark.parametrize(
    ("name", "target"),
    [("add", "a5"), ("signatures", "a5"), ("extensions", "a5"), ("extensions", "a2a3"), ("求和", "a5")],
)
def test_golden_text(tmp_path, name, target):
    paths = KERNELS[name].export(tmp_path, *EXAMPLES[name], target=target, cores=2 if name == "add" else 1)
    for path in paths[: 3 if name == "add" else 1]:
        golden = GOLDEN / f"{target}-{path.name}"
        if os.environ.get("PTOKIT_UPDATE_GOLDEN"):
            golden.write_bytes(body(path))
        assert body(path).decode() == golden.read_text("utf-8")


def test_the_example_holds_the_inputs_and_the_results_and_leaves_the_arrays_alone(tmp_path):
    a, b = A.copy(), np.asfortranarray(A * 3).astype(">f4")
    out = a + b.astype(F32)
    before = out.copy()
    add.export(tmp_path, out, a, b)
    initial, expected, *inputs = np.frombuffer(body(tmp_path / "add-example.bin"), F32).reshape(4, *A.shape)
    np.testing.assert_array_equal([expected, *inputs], [A * 4, a, b])
    assert not (initial == expected).any(), "a kernel that wrote nothing would pass"
    np.testing.assert_array_equal(out, before)


def test_tensors_that_overlap_share_a_buffer(tmp_path):
    memory = sample(F32, (40, 64))
    add.export(tmp_path, memory[20:], memory[20:], A)
    assert "buffer0.device, buffer0.device, buffer1.device" in (tmp_path / "add-check.cpp").read_text()
    with pytest.raises(ValueError, match="out and a may overlap"):
        add.export(tmp_path, memory[::2], memory[1::2], A)


@pytest.mark.parametrize(("name", "tolerance"), [("unary", "0.0"), ("functions", str(2.0**-15)), ("rows-int32", "0.0")])
def test_only_approximate_floats_get_a_tolerance(tmp_path, name, tolerance):
    CASES[name].kernel.export(tmp_path, *CASES[name].arguments())
    assert re.search(r"check\.compare\(.*, (\S+)\);", (tmp_path / "applied-check.cpp").read_text())[1] == tolerance


def test_only_its_own_unedited_files_are_replaced(tmp_path):
    paths = add.export(tmp_path, *EXAMPLES["add"])
    assert add.export(tmp_path, *EXAMPLES["add"], target="a2a3") == paths
    with paths[1].open("a") as header:
        header.write("// Mine.\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(FileExistsError, match=r"add\.hpp"):
        add.export(tmp_path, *EXAMPLES["add"])
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.sampled
@pytest.mark.parametrize("name", ["fused", "sort-50", "records", "tables", "scalars", "product", "cores", "normalise"])
def test_the_source_has_no_dead_name_no_removed_name_and_no_path(tmp_path, name):
    case = CASES[name]
    source = case.kernel.export(tmp_path, *case.arguments(), target="a2a3", cores=case.cores)[0].read_text()
    assert str(GOLDEN.parents[1]) not in source
    code = re.sub(r"//.*|TASSIGN\(\w+", "", source)
    assert not {*REMOVED, *RENAMED} & set(re.findall(r"\w+", code))
    declared = re.findall(r"^ {4,}(?:const )?(?:\w+<.*>|int64_t|float|bool|auto) (\w+)(?: =|\(|\{|;)", code, re.M)
    assert declared
    for variable in set(declared):
        assert len(re.findall(rf"\b{variable}\b", code)) >= 2 * declared.count(variable), variable


@pytest.mark.parametrize(
    ("name", "spelt"),
    [
        *((name, name) for name in ("rows", "输入", "größe", "K")),
        *((name, f"{name}_") for name in ("class", "half", "errno", "EOF", "Tile", "size_t", "cut")),
        *(("_", "unnamed"), ("__x__y", "x_y"), ("_1", "n1"), ("𞤀", "u1e900"), ("a·b", "au00b7b")),
    ],
)
def test_identifiers(name, spelt):
    assert identifier(name) == spelt


def test_a_comment_stays_one_line_of_text():
    assert comment("a\nb\u202ec\r \\ ") == "// a b c"
    assert "??/" not in comment("what???/")


_DEVICE = """
#include <cstdlib>
#include <cstring>
using aclrtStream = void*;
enum { ACL_MEM_MALLOC_HUGE_FIRST, ACL_MEMCPY_HOST_TO_DEVICE, ACL_MEMCPY_DEVICE_TO_HOST };
inline int aclrtMalloc(void** memory, size_t bytes, int) { return !(*memory = malloc(bytes)); }
inline int aclrtMemcpy(void* to, size_t, const void* from, size_t bytes, int) { return !memcpy(to, from, bytes); }
"""
_IDLE = "aclInit aclrtSetDevice aclrtCreateStream aclrtSynchronizeStream aclrtFree aclrtDestroyStream aclrtResetDevice"
_LAUNCHER = """
#include "add-check.cpp"
void launch_add(void*, void* out, void* a, void* b, uint32_t, int64_t, int64_t rows, int64_t cols, int64_t) {
    for (int at = 0; at < rows * cols - atoi(getenv("SKIPPED")); ++at)
        ((float*)out)[at] = ((float*)a)[at] + ((float*)b)[at];
}
"""


@pytest.mark.skipif(not which("g++"), reason="needs g++")
def test_the_host_program_exits_non_zero_on_a_difference(tmp_path):
    add.export(tmp_path, *EXAMPLES["add"])
    (tmp_path / "acl").mkdir()
    idle = "".join(f"inline int {name}(...) {{ return 0; }}\n" for name in (*_IDLE.split(), "aclFinalize"))
    (tmp_path / "acl/acl.h").write_text(_DEVICE + idle)
    (tmp_path / "mock.cpp").write_text(_LAUNCHER)
    subprocess.run(["g++", "-std=c++17", "-I.", "mock.cpp", "-o", "check"], cwd=tmp_path, check=True)

    def run(skipped, *arguments):
        command = ["./check", *arguments]
        return subprocess.run(command, cwd=tmp_path, env={"SKIPPED": skipped}, capture_output=True, text=True)

    assert (run("0").returncode, run("1").returncode, run("0", "add.hpp").returncode) == (0, 1, 2)
    assert f"out[1279] is -2.87351825e-16, not {2 * A[-1, -1]:g}\n" in run("1").stdout


@pytest.mark.slow
@pytest.mark.parametrize(("target", "call"), [("a5", "topk --shape 2x6000 -k 9"), ("a2a3", "median --shape 3x700")])
def test_the_command_writes_an_operator_with_its_plan(tmp_path, capsys, target, call):
    operator = call.split()[0]
    assert main(["export", *call.split(), "--cores", "2", "--target", target, "-o", str(tmp_path)]) == 0
    assert sorted(capsys.readouterr().out.split()) == sorted(map(str, tmp_path.iterdir()))
    header, source = ((tmp_path / f"{operator}.{suffix}").read_text() for suffix in ("hpp", "cpp"))
    fields = re.findall(r"int\d+_t (\w+) = \d+;", re.search(r"struct \w+Plan \{(.*?)\};", header, re.S)[1])
    assert fields[0] == "cores"
    code = re.sub("//.*", "", source).partition("void launch_")[0]
    assert all(len(re.findall(rf"\b{field}\b", code)) > 1 for field in fields[1:])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("median --shape 8x9 --target cpu", "one of a5, a2a3, cuda"),
        ("median --shape 900x4 --axis 0", "contiguous rows"),
    ],
)
def test_the_command_refuses_in_one_line_and_writes_nothing(tmp_path, capsys, call, message):
    assert main(["export", *call.split(), "-o", str(tmp_path / "out")]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_an_export_takes_the_options_that_shape_or_limit_a_run(tmp_path):
    def text(**options):
        return add.export(tmp_path, *EXAMPLES["add"], **options)[0].read_text()

    assert "parity" in text() and "parity" not in text(double_buffer=False)
    assert "dim3(64)" in text(target="cuda", threads=64)
    with pytest.raises(KernelError, match="step limit of 10 "):
        text(step_limit=10)
    with pytest.raises(ValueError, match="threads must be one of"):
        text(target="cuda", threads=48)
