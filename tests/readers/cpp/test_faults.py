"""Right and faulty twins. One file holds them all, and `bug` says which fault, if any, the kernel has."""

import numpy as np
import pytest
from support.cpp_files import needs_compiler, written

from ptokit import KernelError

pytestmark = needs_compiler

VECTOR = """
AICORE void add_one(Row& sum, Row& row) { TADDS(sum, row, 1.0f); /* helper */ }

extern "C" __global__ AICORE void twins(__gm__ float* out, __gm__ float* in, __gm__ int32_t* counts, int bug)
{
    const int core = get_block_idx();
    Row a, b, sum;
    TASSIGN(a, 0);
    TASSIGN(b, bug == 1 ? 128 : bug == 2 ? 264 : bug == 3 ? 1 << 20 : 256);  // placed
    TASSIGN(sum, 512);
    Line from(in + (bug == 4 ? 100 : 64 * core)), to(out + (bug == 5 ? 0 : 64 * core));
    TLOAD(a, from);  // first load
    pipe_barrier(PIPE_MTE2);
    if (bug != 6) TLOAD(b, from);
    if (bug != 7 && bug != 8) set_flag(PIPE_MTE2, PIPE_V, EVENT_ID1);
    if (bug == 9) set_flag(PIPE_MTE2, PIPE_V, EVENT_ID1);  // set again
    if (bug != 7) wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID1);  // awaited
    TADD(sum, a, b);  // added
    if (bug != 10) pipe_barrier(PIPE_V);
    Event<Op::TADDS, Op::TSTORE_VEC> done;
    add_one(sum, sum);
    done = TMULS(a, a, 1.0f);  // recorded
    if (bug == 11) TSTORE(to, sum);  // without its event
    else TSTORE(to, sum, done);  // stored
    if (bug == 12) pipe_barrier(PIPE_FIX);  // foreign pipe
    if (bug == 13) set_flag(PIPE_V, PIPE_S, event_t(9));  // bad id
    counts[bug == 14 ? core : bug == 15 ? 32 : 16 * core] += 1;  // counted
    if (bug == 16 && core) SYNCALL();  // alone
    if (bug == 17) out[0] = 0;  // scalar store
}
"""
FAULTS = {
    1: ("live tiles overlap", "// added"),
    2: ("misaligned address: b would occupy bytes 264", "// placed"),
    3: ("a tile past the end of its buffer", "// placed"),
    4: ("a read past the end of a tensor: it reaches bytes 400 to 656 of in", "// first load"),
    5: ("write-after-write race between cores", "// stored"),
    6: (r"TADD reads bytes 256 to 512 of the Vec buffer \(tile b\), which were never written", "// added"),
    7: (r"read-after-write race.* put set_flag\(PIPE_MTE2, PIPE_V, id\) after", "// added"),
    8: (r"deadlock: V waits.* put set_flag\(PIPE_MTE2, PIPE_V, EVENT_ID1\) before", "// awaited"),
    9: ("is set twice", "// set again"),
    10: (r"put pipe_barrier\(PIPE_V\) between", "/* helper */ }"),
    11: ("TSTORE on MTE3 reads them", "// without its event"),
    12: ("has no FIX pipe", "// foreign pipe"),
    13: ("event id 9 is out of range", "// bad id"),
    14: ("race between cores on a cache line", "// counted"),
    15: ("past the end of a tensor", "// counted"),
    16: ("deadlock: core 1 waits", "// alone"),
    17: ("a scalar write on S writes them, and nothing makes it wait for TSTORE", "// scalar store"),
}


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    return written(tmp_path_factory.mktemp("twins"), VECTOR)


def run(twins, bug, **options):
    out, given, counts = np.zeros(128, np.float32), np.arange(128, dtype=np.float32), np.full(32, 5, np.int32)
    twins.run(out, given, counts, bug, backend="sim", target="a2a3", cores=2, **options)
    return out, counts


def test_the_right_twin(twins):
    out, counts = run(twins, 0)
    np.testing.assert_array_equal(out, 2 * np.arange(128) + 1)
    assert counts.tolist() == ([6] + [5] * 15) * 2


@pytest.mark.parametrize("bug", FAULTS)
def test_a_faulty_twin_names_its_line_and_a_mend_in_cpp(twins, bug):
    pattern, mark = FAULTS[bug]
    with pytest.raises(KernelError, match=pattern) as caught:
        run(twins, bug)
    assert caught.value.location.file.endswith("kernel.cpp")
    assert caught.value.location.text.endswith(mark)
    assert "pto." not in str(caught.value)
    assert "wait=" not in str(caught.value)


def test_a_helpers_fault_shows_its_caller_and_the_other_access(twins):
    with pytest.raises(KernelError) as caught:
        run(twins, 10)
    location, ((_, earlier),) = caught.value.location, caught.value.related
    assert (location.function, location.caller.function) == ("add_one", "twins")
    assert location.caller.text == "add_one(sum, sum);"
    assert earlier.text.endswith("// added")


def test_a_race_is_listed_once_and_later_faults_too(twins):
    with pytest.raises(KernelError, match="1 more fault") as caught:
        run(twins, 11)
    assert ["race" in fault.message for fault in caught.value.faults] == [True, False]
    assert "left set" in caught.value.faults[1].message


def test_without_checks_a_race_still_gives_the_result(twins):
    np.testing.assert_array_equal(run(twins, 7, checks=False)[0], 2 * np.arange(128) + 1)


GARBAGE = """
extern "C" __global__ AICORE void partial(__gm__ float* out, __gm__ float* in, int stored, int bug)
{
    Tile<TileType::Vec, float, 1, 64, BLayout::RowMajor, 1, DYNAMIC> part(40), result(stored);
    Row whole, doubled, top;
    TASSIGN(part, 0), TASSIGN(whole, 0), TASSIGN(doubled, 256), TASSIGN(result, 256), TASSIGN(top, TMP_UB_OFFSET);
    using Some = GlobalTensor<float, Shape<1, 1, 1, 1, DYNAMIC>, Stride<1, 1, 1, 64, 1>>;
    Some from(in, {40}), to(out, {stored});
    TLOAD(part, from);
    order<PIPE_MTE2, PIPE_V>();
    TADD(top, whole, whole);  // on the whole row
    Tile<TileType::Vec, float, 8, 1, BLayout::ColMajor, 1, 1> one;
    TASSIGN(one, 512);
    TEXPANDS(one, 1.0f);
    pipe_barrier(PIPE_V);
    if (bug) TROWEXPANDMUL(whole, whole, one);
    TMOV(doubled, top);
    order<PIPE_V, PIPE_MTE3>();
    TSTORE(to, result);
}
"""


def test_garbage_is_a_fault_only_once_it_is_used(tmp_path):
    kernel, out, given = written(tmp_path, GARBAGE), np.zeros(64, np.float32), np.ones(40, np.float32)
    kernel.run(out, given, 40, 0, target="a2a3")
    assert out.tolist() == [2] * 40 + [0] * 24
    with pytest.raises(KernelError, match="TADD reads bytes 160 to 256") as caught:
        kernel.run(out, given, 41, 0, target="a2a3")
    assert caught.value.location.text.endswith("// on the whole row")
    assert caught.value.related[0][1].text == "TSTORE(to, result);"
    with pytest.raises(KernelError, match=r"TMOV reads .* which an instruction has since used as scratch"):
        kernel.run(out, given, 40, 1, target="a2a3")


MIXED = """
template <typename T>
__global__ AICORE void product(__gm__ float* out, __gm__ T* a, __gm__ float* shared, int bug)
{
    out += get_block_idx() * 1024, shared += get_block_idx() * 1024;
#if defined(__DAV_CUBE__)
    Tile<TileType::Mat, T, 32, 32, BLayout::ColMajor, 32, 32, SLayout::RowMajor> mat;
    Tile<TileType::Mat, T, 32, 32, BLayout::RowMajor, 32, 32, SLayout::ColMajor> transposed;
    TileLeft<T, 32, 32> left;
    TileRight<T, 32, 32> right;
    TileAcc<float, 32, 32> acc;
    TASSIGN(mat, 0), TASSIGN(left, 0), TASSIGN(right, 0), TASSIGN(acc, 0);
    Matrix<T, 32, 32> from(a);
    Matrix<float, 32, 32> to(shared);
    TLOAD(mat, from);
    order<PIPE_MTE2, PIPE_MTE1>();
    TRESHAPE(transposed, mat);
    TMOV(left, mat);
    TMOV(right, transposed);
    order<PIPE_MTE1, PIPE_M>();
    TMATMUL<AccPhase::Final>(acc, left, right);
    if (bug == 1) TSTORE(to, acc);  // no unit flag
    else TSTORE<STPhase::Final>(to, acc);
    const pipe_t after = bug == 2 ? PIPE_M : PIPE_FIX;
#if __CCE_AICORE__ == 220
    if (bug != 3) ffts_cross_core_sync(after, getFFTSMsg(2, 4));
#else
    set_intra_block(after, 4);
    if (bug != 3) set_intra_block(after, 4 + 16);
#endif
#elif defined(__DAV_VEC__)
    Tile<TileType::Vec, float, 16, 32> half_of_it;
    TASSIGN(half_of_it, 0);
    Matrix<float, 16, 32> from(shared + get_subblockid() * 512), to(out + get_subblockid() * 512);
    __CCE_AICORE__ == 220 ? wait_flag_dev(4) : wait_intra_block(PIPE_MTE2, 4);  // awaited
    TLOAD(half_of_it, from);  // loaded
    order<PIPE_MTE2, PIPE_MTE3>();
    TSTORE(to, half_of_it);
#endif
}
"""


@pytest.mark.parametrize("target", ["a2a3", pytest.param("a5", marks=pytest.mark.slow)])
def test_twins_on_cube_and_vector_cores(tmp_path, target):
    kernel, a = written(tmp_path, MIXED, entry="product<half>"), np.random.default_rng(0).integers(-3, 4, (32, 32))
    out, shared = np.zeros((2, 2, 32, 32), np.float32)
    kernel.run(out, a.astype(np.float16), shared, 0, target=target, cores=2)
    np.testing.assert_array_equal(out, [a @ a.T] * 2)
    assert kernel.profile(out, a.astype(np.float16), shared, 0, target=target).cycles > 0
    for bug, pattern, mark in (
        (1, "TSTORE on FIX reads them", "// no unit flag"),
        (2, f"race between cores.*{'ffts_cross_core_sync' if target == 'a2a3' else 'set_intra_block'}", "// loaded"),
        (3, "deadlock: vector core", "// awaited"),
    ):
        with pytest.raises(KernelError, match=pattern) as caught:
            kernel.run(out, a.astype(np.float16), shared, bug, target=target, cores=2)
        assert caught.value.location.text.endswith(mark)
