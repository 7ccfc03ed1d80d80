"""NVIDIA's own compilers on the generated source. Neither needs a GPU."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from support import gpu_kernels
from support.emulator import needs_extra
from support.random_kernels import random_kernel

import ptokit.lang as pto
from ptokit.backends.cuda import CudaError, codegen, nvrtc
from ptokit.backends.cuda.scripts import Form
from ptokit.backends.device import CPU, Unplaced, loaded
from ptokit.dtypes import F64, I8
from ptokit.ops import exporting, workloads
from ptokit.ops.gpu.quantiles import _Quantiles
from ptokit.selection.contract import Nans
from ptokit.selection.plans import NO_INDICES, WHOLE_ROWS, Best, Job, Problem, Ranks
from ptokit.selection.targets.cuda import lengths
from ptokit.selection.targets.cuda.planner import ROUTES

pytestmark = pytest.mark.dependency

slow = pytest.mark.slow
LEAST_SHARED_BYTES = 99 * 1024  # Of any GPU from sm_80 on.
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")


def compiled(kernel, *arguments, architecture=90):
    return nvrtc.compile_source(codegen.generate(kernel.bind(*arguments)[0]).source, architecture)


@pytest.mark.sampled
@needs_extra
@pytest.mark.parametrize("architecture", [80, 90])
@pytest.mark.parametrize("kernel", gpu_kernels.KERNELS, ids=lambda kernel: kernel.__name__)
def test_every_primitive_compiles(kernel, architecture):
    result = compiled(kernel, *gpu_kernels.cases()[kernel][0], architecture=architecture)
    assert result.cubin.startswith(b"\x7fELF") and f".target sm_{architecture}" in result.ptx
    assert "warning" not in result.log


@slow
@needs_extra
@pytest.mark.parametrize("seed", range(0, 90, 6))
def test_random_kernels_compile(seed):
    case = random_kernel(seed)
    assert compiled(case.kernel, *case.arguments(), architecture=(80, 90)[seed // 6 % 2]).cubin


@pto.kernel
def multiply_add(out: pto.Tensor, x: pto.Tensor):
    tile = pto.load(x, 4096)
    pto.store(out, tile * tile + tile)


@needs_extra
@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.int64])
def test_loads_and_stores_are_16_bytes_wide(dtype):
    ptx = compiled(multiply_add, np.zeros(1, dtype), np.zeros(1, dtype)).ptx
    for access in ("ld", "st"):
        assert re.search(rf"{access}\.global(\.nc)?\.(v4\.[a-z]32|v2\.[a-z]64)", ptx)


@needs_extra
def test_what_nvrtc_refuses_is_explained():
    with pytest.raises(CudaError, match="cannot compile for this GPU, an sm_35"):
        nvrtc.compile_source("", 35)
    with pytest.raises(CudaError, match=r"NVRTC_ERROR_COMPILATION:\n.*error"):
        nvrtc.compile_source("nonsense", 90)


def operator_programs(dtype, goals):
    """Each kernel that any route launches for these goals, at every tile size, once."""
    recording = CPU.record(launching=False)
    for route in ROUTES:
        for n, k in ((200, 8), (1000, 8), (4000, 8), (5000, 8), (5000, 5000)):
            for goal in (Best(min(n, k), kind) if isinstance(kind, bool) else Ranks(nans=kind) for kind in goals):
                x, best = np.zeros((1, 1, n), dtype), isinstance(goal, Best)
                given = WHOLE_ROWS if best else np.zeros((1, 1, 1), np.int64)
                if plan := route.fit(Problem(goal, 1, 1, n, x.dtype, 132, "cuda")):
                    plan.run(recording, Job(goal, x.copy(), x.astype(NO_INDICES.dtype), x, given))
    return {
        kernel.bind(*arguments, **constants)[0]: f"{kernel.__name__} {constants}"
        for kernel, _, arguments, constants in recording.launches
    }


def assert_no_spills(programs, architecture):
    for program, name in programs.items():
        code = codegen.generate(program, reports=False)
        log = nvrtc.compile_source(code.source, architecture).log
        # Held to 64 registers, these two spill a few words on sm_80.
        is_tight = architecture == 80 and name.startswith(("band_ranks", "write"))
        assert int(re.search(r"(\d+) bytes stack frame", log)[1]) <= 96 * is_tight, (name, log)
        assert code.shared_bytes <= LEAST_SHARED_BYTES and not code.synchronises, name
        assert int(re.search(r"Used (\d+) registers", log)[1]) <= 64, name


@slow
@needs_extra
@pytest.mark.parametrize(
    ("dtype", "architecture"), [("float32", 80), ("float32", 90), ("int8", 80), ("bfloat16", 90), ("float64", 80)]
)
def test_operator_kernels_compile_with_no_spills(dtype, architecture):
    assert_no_spills(operator_programs(dtype, (True, Nans.MEDIAN_OF_REST)), architecture)


def translated(key, program):
    return program()


@slow
@needs_extra
@pytest.mark.parametrize(("dtype", "architecture"), [("float32", 90), ("float64", 80)])
def test_the_kernels_around_the_routes_compile_with_no_spills(dtype, architecture):
    gpu, x = Unplaced().record(launching=False), Form.dense((3, 200), np.dtype(dtype))
    work = _Quantiles(1, 1, (0.3,), F64, "linear", False, True, x.dtype, False)
    work.launch(gpu, 132, *(gpu.allocate(form.shape, form.dtype) for form in (x, *work.results(x))))
    gpu.launch(lengths.clamp, 1, gpu.allocate((1, 3), NO_INDICES.dtype), gpu.allocate((1, 3), I8), 200)
    programs = {loaded(translated, kernel, *given): kernel.__name__ for kernel, _, *given in gpu.launches}
    assert {"count_numbers", "place", "blend", "clamp"} <= set(programs.values())
    assert_no_spills(programs, architecture)


def nvcc(path, *options):
    command = ["nvcc", "-arch=sm_90", "-Werror=all-warnings", *options, path, "-o", path.with_suffix(".out")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return path.with_suffix(".out")


# fmt: off
@pto.kernel
def größe(int: pto.Tensor, NULL: pto.Tensor, arena: float, M_PI: int, __: int):  # */ "??/ \
    threadIdx = pto.load(NULL[:M_PI], 64)  # \
    pto.store(int[__ : __ + M_PI], threadIdx * arena + threadIdx)
    pto.SYNCALL()
# fmt: on


def export_awkward(directory):
    return größe.export(directory, np.zeros(9, "f4"), np.zeros(9, "f4"), float("nan"), 9, -(2**63), target="cuda")


@needs_nvcc
def test_an_export_with_awkward_names_compiles_alone_and_is_never_contracted(tmp_path):
    (path,) = export_awkward(tmp_path)
    assert path.read_text().isascii()
    ptx = nvcc(path, "--ptx").read_text()
    assert "mul.rn.f32" in ptx and "fma." not in ptx and ".ftz" not in ptx


def test_an_export_replaces_only_its_own_unedited_file(tmp_path):
    (path,) = export_awkward(tmp_path)
    assert export_awkward(tmp_path) == [path]
    for text in (path.read_text() + "// Mine.\n", "mine"):
        path.write_text(text)
        with pytest.raises(FileExistsError, match="is not as ptokit wrote it"):
            export_awkward(tmp_path)
        assert path.read_text() == text and list(tmp_path.iterdir()) == [path]


@pytest.mark.slow
@needs_nvcc
@pytest.mark.parametrize(
    ("operator", "shape", "k"),
    [
        ("median", "11x400", None),
        pytest.param("topk", "8x128256", 5000, marks=slow),
        pytest.param("quantile", "4x200", 3, marks=slow),
    ],
)
def test_an_exported_operator_compiles_and_links_alone(tmp_path, operator, shape, k):
    (path,) = exporting.export(workloads.describe(operator, shape, k=k, target="cuda"), tmp_path)
    assert f"ptokit_{operator}_run".encode() in nvcc(path, "--shared", "-Xcompiler=-fPIC").read_bytes()
