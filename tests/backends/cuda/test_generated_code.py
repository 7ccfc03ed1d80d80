"""The generated source against the simulator. Emulated, every run is also under a sanitizer."""

import json

import conformance
import numpy as np
import pytest
from support import ROOT, gpu_kernels
from support.emulator import host
from support.random_kernels import FORMS, FORMS_IN_TURN, random_kernel
from support.selection import bits

import ptokit.lang as pto
from ptokit.backends.cuda import codegen

VECTORS = ROOT.parent / "shared" / "isa" / "vectors" / "cases.json"
slow = pytest.mark.slow


def assert_matches_simulator(kernel, threads, *sizes):
    results = []
    for options in ({"backend": "sim"}, {"backend": "cuda", "threads": threads}):
        arguments, cores = gpu_kernels.cases(*sizes)[kernel]
        kernel.run(*arguments, cores=cores, **options)
        results.append([bits(array) for array in arguments if isinstance(array, np.ndarray)])
    for expected, actual in zip(*results, strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.sampled
@pytest.mark.parametrize("threads", [64, *(pytest.param(count, marks=slow) for count in (32, 256))])
@pytest.mark.parametrize("kernel", gpu_kernels.KERNELS, ids=lambda kernel: kernel.__name__)
def test_every_primitive(gpu, kernel, threads):
    assert_matches_simulator(kernel, threads)


@pytest.mark.sampled
@pytest.mark.parametrize("kernel", gpu_kernels.KERNELS[:2], ids=lambda kernel: kernel.__name__)
def test_one_long_row_is_shared_by_the_whole_block_and_stays_in_bounds(gpu, kernel):
    if gpu:
        gpu.sanitizer = host.ADDRESS
    for cols in (1, 33, 1024, 1099):
        assert_matches_simulator(kernel, 64, (1, cols), (1, 1099))


# Enough seeds that every form has its turn.
@pytest.mark.sampled
@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[slow] * bool(seed % 8)) for seed in range(-(-len(FORMS) // FORMS_IN_TURN))]
)
def test_random_kernels(gpu, seed):
    if gpu and seed % 5 == 0:
        gpu.sanitizer = host.ADDRESS
    case = random_kernel(seed)
    assert not case.differences(case.run("sim"), case.run("cuda", threads=(64, 32, 128)[seed % 3])), case.source


@slow
@pytest.mark.skipif(not VECTORS.exists(), reason="the specification's vectors are not in ../shared")
def test_one_conformance_vector_of_each_instruction(gpu):
    cases = {case["instruction"]: case for case in json.loads(VECTORS.read_text())}
    outcomes = {case["id"]: conformance.run_case(case, "cuda") for case in cases.values()}
    assert {name: outcome for name, outcome in outcomes.items() if outcome.status != "passed"} == {}


@pto.kernel
def passes_data_between_threads(out: pto.Tensor, x: pto.Tensor):
    """Each step reads what other threads wrote, or overwrites what they read, in a tile or in global memory."""
    for row in range(x.shape[0]):
        tile = pto.load(x[row, :256], 256)
        pto.store(out[:256], tile + tile[0, 255])
        pto.store(x[row, 128:256], pto.load(out[128:256], 128))


def _run_on_host(mock, source, shared_bytes):
    out, x = np.zeros(256, np.int32), np.ones((2, 256), np.int32)
    words = [out.ctypes.data, 256, 1, x.ctypes.data, 2, 256, 256, 1, 0, 0]
    program, _ = mock.host.build(source, host.THREAD)
    host.run(program, 1, 64, shared_bytes, 1, words, {array.ctypes.data: array.nbytes for array in (out, x)})
    return x


@pytest.mark.slow
def test_thread_sanitizer_catches_a_removed_barrier(mock):
    program, _ = passes_data_between_threads.bind(np.zeros(256, np.int32), np.zeros((2, 256), np.int32))
    code = codegen.generate(program, 64)
    assert (_run_on_host(mock, code.source, code.shared_bytes) == np.repeat([1, 2], 128)).all()
    pieces, caught = code.definition.split("__syncthreads();"), []
    for gap in range(1, len(pieces)):
        without = "__syncthreads();".join(pieces[:gap]) + "__syncthreads();".join(pieces[gap:])
        try:
            _run_on_host(mock, code._replace(definition=without).source, code.shared_bytes)
        except AssertionError as report:
            assert "ThreadSanitizer: data race" in str(report)
            caught.append(gap)
    # The others are spare, since the analysis takes a tensor as a whole.
    assert len(caught) >= 2, "the barriers before the scalar read and before the load of `out` are both needed"


@slow
@pytest.mark.parametrize("misuse", ["uniform(thread_number());", "if (thread_number() % 2) uniform(0);"])
def test_the_emulator_catches_a_shuffle_that_it_does_not_run(mock, misuse):
    program, _ = passes_data_between_threads.bind(np.zeros(256, np.int32), np.zeros((2, 256), np.int32))
    code = codegen.generate(program, 64)
    misused = code._replace(definition=code.definition.replace("\nend:", f"\n{misuse}\nend:"))
    with pytest.raises(AssertionError, match="is not uniform in its warp"):
        _run_on_host(mock, misused.source, code.shared_bytes)


def test_steps_that_keep_each_element_in_one_thread_have_no_barrier():
    @pto.kernel
    def accumulate(out: pto.Tensor, x: pto.Tensor):
        total = pto.load(x[0, :1024], 1024)
        for row in range(1, x.shape[0]):
            total += pto.load(x[row, :1024], 1024)
        pto.TSTORE(out, total)

    program, _ = accumulate.bind(np.zeros(1024, np.float32), np.zeros((2, 1024), np.float32))
    assert "__syncthreads" not in codegen.generate(program).definition
