"""Arguments, scalar code, launches, and kernels that crash, never end or cannot be checked."""

import re
import shutil

import ml_dtypes
import numpy as np
import pytest
from support.cpp_files import needs_compiler, written

import ptokit
import ptokit.lang as pto
from ptokit import KernelError
from ptokit.isa import INSTRUCTIONS
from ptokit.isa.cpp import signature
from ptokit.readers import CannotCheck
from ptokit.readers.cpp import channel, header, source

pytestmark = needs_compiler
slow = pytest.mark.slow

SCALARS = """
#include <cstdlib>
#include <cstring>
struct Pair { int32_t first, second; };
AICORE int deeper(int depth) { return deeper(depth + 1) + 1; }

extern "C" __global__ AICORE void scalars(
    __gm__ half* narrow, __gm__ bfloat16_t* brain, __gm__ double* wide, int n, int8_t mode)
{
    Row row;
    TASSIGN(row, 64);
    switch (mode) {
    case 0:
        for (int at = 0; at < n; ++at) narrow[at] = wide[at], brain[at] = wide[at], wide[at] = narrow[at] + 0.0;
        break;
    case 1:
        narrow[0] = narrow[0], narrow[1] = narrow[2];
        memcpy(narrow + 3, narrow + 2, 2 * sizeof(half));
        ((__gm__ Pair*)wide)[1] = ((__gm__ Pair*)wide)[0];
        break;
    case 2:
        row.SetValue(0, n), row.data()[1] = 0;
        while (row.data()[0] != 1) {
            const int value = row.GetValue(0);
            row.data()[0] = value % 2 ? 3 * value + 1 : value / 2, row.data()[1] += 1;
        }
        cce::printf("%d steps\\n", int(row.GetValue(1)));
        break;
    case 3: *(volatile int*)(long)(n - n) = 1; break;  // null
    case 5: deeper(0); break;
    case 6: abort();  // aborted
    case 7: PTO_ASSERT(n < 0, "n is too large"); break;  // asserted
    case 8: while (true) pipe_barrier(PIPE_ALL);  // barriers
    case 9: while (n) {} break;  // endless
    case 10: exit(0);
    case 11: set_vector_mask(0, 255); break;
    case 12: while (wide[0] == 0) {} break;
    case 13: *(__ubuf__ float*)0x2000 = 1; break;
    case 14: wide[1] = strlen((char*)wide); break;
    }
}
"""


@pytest.fixture(scope="module")
def scalars(tmp_path_factory):
    kernel = written(tmp_path_factory.mktemp("scalars"), SCALARS)

    def run(mode, n=8, narrow=None, wide=None, **options):
        narrow = np.arange(n, dtype=np.float16) if narrow is None else narrow
        arrays = narrow, np.zeros(n, ml_dtypes.bfloat16), np.zeros(n) if wide is None else wide
        kernel.run(*arrays, n, mode, **{"target": "a5"} | options)
        return arrays

    run.kernel = kernel
    return run


def test_narrow_floats_round_as_numpys_do(scalars):
    edges = [0, -0.0, 65504, 65519.9, 65520, 2.0**-24, 2.0**-25, 1.5 * 2.0**-24, 1 + 2.0**-11, 1 + 3 * 2.0**-11, 1e-40]
    random = np.random.default_rng(0)
    given = np.float32(
        [*edges, np.inf, np.nan, 3.4e38, *random.standard_normal(60) * 10.0 ** random.integers(-9, 6, 60)]
    )
    narrow, brain, wide = scalars(0, len(given), wide=given.astype(np.float64))
    with np.errstate(over="ignore"):
        assert narrow.tobytes() == given.astype(np.float16).tobytes()
        assert brain.tobytes() == given.astype(ml_dtypes.bfloat16).tobytes()
    np.testing.assert_array_equal(wide, narrow)


def test_copies_of_structs_and_bytes_reach_global_memory(scalars):
    narrow, _, wide = scalars(1, narrow=np.arange(1, 9, dtype=np.float16), wide=np.arange(1.0, 9))
    assert narrow.tolist() == [1, 3, 3, 3, 4, 6, 7, 8]
    assert wide[:3].tolist() == [1, 1, 3]


def test_control_flow_follows_a_tiles_data(scalars, capsys):
    scalars(2, 27)
    assert capsys.readouterr().out == "111 steps\n"


@pytest.mark.parametrize(
    "odd", [lambda a: a.astype(">f2"), lambda a: np.repeat(a, 2)[::2], lambda a: a[::-1].copy()[::-1]]
)
def test_any_layout_of_an_array_gives_the_same(scalars, odd):
    assert scalars(1, narrow=odd(np.arange(1, 9, dtype=np.float16)))[0].tolist() == [1, 3, 3, 3, 4, 6, 7, 8]


@pytest.mark.parametrize(
    ("mode", "pattern", "line"),
    [
        (3, "crashed on core 0, from a null pointer", "// null"),
        (5, "recursion without end", "+ 1; }"),
        (6, r"abort\(\)", "// aborted"),
        (7, "stopped itself on core 0: n is too large", "// asserted"),
        (8, "step limit of 5000", "// barriers"),
        pytest.param(9, "this loop may never end", "// endless", marks=slow),
    ],
)
def test_a_crash_or_an_endless_loop_is_a_fault_with_its_line(scalars, monkeypatch, mode, pattern, line):
    monkeypatch.setattr(channel, "PATIENCE", 1)
    with pytest.raises(KernelError, match=pattern) as caught:
        scalars(mode, step_limit=5000)
    assert caught.value.location.text.endswith(line)


@pytest.mark.parametrize(
    ("mode", "pattern"),
    [
        (10, "ended with status 0 before the kernel returned"),
        (11, "set_vector_mask"),
        (12, "polls global memory"),
        (13, "a pointer made from a number"),
        (14, "a library function or assembly code"),
    ],
)
def test_what_cannot_be_seen_is_not_called_clean(scalars, mode, pattern):
    with pytest.raises(CannotCheck, match=pattern):
        scalars(mode, cores=2, step_limit=5000)


def test_wrong_arguments(scalars):
    frozen = np.zeros(8, np.float16)
    frozen.flags.writeable = False
    for options, error, pattern in (
        ({"mode": 200}, ValueError, "mode=200 does not fit in int8"),
        ({"mode": 1.5}, TypeError, "mode must be an integer"),
        (
            {"mode": 1, "narrow": np.zeros(8, np.float32)},
            TypeError,
            "narrow points to float16, but the array holds float32",
        ),
        ({"mode": 1, "narrow": 3}, TypeError, "narrow must be an array"),
        ({"mode": 1, "narrow": frozen}, ValueError, "narrow is read-only"),
        ({"mode": 1, "target": None}, ValueError, "give the target"),
        ({"mode": 1, "backend": "cpu"}, ValueError, "only the simulator"),
        ({"mode": 1, "cores": 0}, ValueError, "cores must be"),
    ):
        with pytest.raises(error, match=pattern):
            scalars(**options)
    with pytest.raises(TypeError, match=r"scalars\(narrow: array, .* mode: int8\) takes 5 arguments, not 1"):
        scalars.kernel.run(1, target="a5")


LAUNCHES = """
#include <acl/acl.h>
namespace demo {
template <int Step>
__global__ [aicore] void add(__gm__ float* x)
{
    Row row;
    TASSIGN(row, 0);
    Line line(x + 64 * block_idx);
    TLOAD(row, line);
    order<PIPE_MTE2, PIPE_V>();
    TADDS(row, row, Step);
    order<PIPE_V, PIPE_MTE3>();
    TSTORE(line, row);
}
}
void twice(float* x, int blocks, aclrtStream stream)
{
    demo::add<(2 > 1)><<<blocks,
                         nullptr, stream>>>(x);
    if (blocks > 1) demo::add<STEP>
        <<<1, nullptr, stream>>>(x);
}
"""


@pto.kernel(manual=True)
def add_one(x: pto.Tensor):
    row = pto.Tile(x.dtype, (1, 64))
    pto.TASSIGN(row, 0)
    line = x[64 * pto.core_id() : 64 * pto.core_id() + 64]
    pto.TSTORE(line, row, wait=pto.TADDS(row, row, 1, wait=pto.TLOAD(row, line)))


def test_a_launcher_runs_its_launches_and_is_timed_as_python_is(tmp_path):
    kernel, x = written(tmp_path, LAUNCHES, entry="twice", define={"STEP": 10}), np.zeros(192, np.float32)
    assert kernel.profile(x, 3, None, target="a2a3").launches == 2
    assert not x.any()
    kernel.run(x, 3, None, target="a2a3")
    assert x.tolist() == [11] * 64 + [1] * 128
    ours, pythons = kernel.profile(x, 1, None, target="a2a3"), add_one.profile(x, target="a2a3")
    assert ours.cycles == pytest.approx(pythons.cycles, rel=0.05)
    assert ours.lines[0].location.text in ("TLOAD(row, line);", "TSTORE(line, row);")
    with pytest.raises(ValueError, match="leave cores out"):
        kernel.run(x, 3, None, target="a2a3", cores=2)


@slow
@pytest.mark.skipif(not shutil.which("clang++"), reason="needs clang++")
def test_with_clang(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "clang++")
    x = np.zeros(64, np.float32)
    written(tmp_path, LAUNCHES, entry="add<4>", define={"STEP": 1}).run(x, target="a5")
    assert x.tolist() == [4] * 64


@pytest.mark.parametrize(
    ("text", "entry", "pattern"),
    [
        ("__global__ void k(float* x) { vadd(x, x, x, 1, 1, 1, 1, 8, 8, 8); }", None, "it uses vadd, below PTO's"),
        ('#include "kernel_operator.h"', None, "it uses AscendC"),
        ("__global__ void a() {}\n__global__ void b() {}", None, "its kernels are a, b"),
        ("__global__ void a() {}", "b", "defines no function b; its kernels are a"),
        pytest.param("__global__ void k() { oops; }", None, r"kernel\.cpp:9:\d+: error", marks=slow),
        pytest.param("template <int N> __global__ void k() {}", None, "give a template its arguments", marks=slow),
    ],
)
def test_a_file_that_cannot_be_compiled(tmp_path, text, entry, pattern):
    with pytest.raises(CannotCheck, match=pattern):
        written(tmp_path, text, entry=entry).run(target="a5")


def test_a_missing_compiler(tmp_path, monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(CannotCheck, match=r"install g\+\+ or clang\+\+"):
        written(tmp_path, "").run(target="a5")


@slow
def test_paths_and_macros_stay_text_and_a_changed_header_is_compiled_again(tmp_path, capsys):
    folder = tmp_path / "-o 'a' $(touch x); é"
    folder.mkdir()
    text = '#include <count.h>\n__global__ void k(int* y) { *y = 0, cce::printf("%s %d", WORDS, COUNT); }'
    for count in (1, 2):
        (folder / "count.h").write_text(f"#define COUNT {count}", encoding="utf-8")
        written(folder, text, "@k.cpp", include=[folder], define={"WORDS": '"$(id) `id`; <<<"'}).run(
            np.ones(1, np.int32), target="a5"
        )
        assert capsys.readouterr().out == f"$(id) `id`; <<< {count}"


@pytest.mark.parametrize("options", [{"entry": "k; int x"}, {"define": {"A B": 1}}, {"define": {"A": "1\n2"}}])
def test_names_that_would_become_code_are_refused(tmp_path, options):
    with pytest.raises(CannotCheck):
        written(tmp_path, "", **options)


def test_another_suffix_is_refused(tmp_path):
    with pytest.raises(CannotCheck, match="neither PTO C"):
        ptokit.from_file(tmp_path / "kernel.py")


def test_the_header_has_every_instruction_that_the_chips_have():
    text = header.generated_files()["ptokit/generated-instructions.hpp"]
    on_chips = {
        re.match(r"\w+", spelt[0])[0] for forms in INSTRUCTIONS.values() for spelt in map(signature, forms) if spelt
    }
    assert {name for name in on_chips if f"PTOKIT_INSTRUCTION({name}," not in text} == {"TRESHAPE"}


def test_rewriting_launches_keeps_lines_and_literals():
    text = 'a = "<<<1>>>(";\nn::k<f<2>>\n<<<\n4, 0>>>(g(x),\ny); os.operator<<<int>(3);\nlast'
    rewritten = source.for_host_compiler(text)
    assert rewritten.count("\n") == text.count("\n")
    assert rewritten.startswith('a = "<<<1>>>(";\n(::ptokit_check::launch( 4, 0) ? (n::k<f<2>>\n\n(g(x),\ny),')
    assert rewritten.endswith("os.operator<<<int>(3);\nlast")
