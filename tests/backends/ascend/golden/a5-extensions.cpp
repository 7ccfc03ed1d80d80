// extensions, from kernels.py:37, for the vector cores of a5.

#include "extensions.hpp"

#include <pto/pto-inst.hpp>

#include "ptokit-kernel.hpp"

using namespace pto;
using namespace ptokit;

extern "C" __global__ AICORE void extensions_kernel(
    __gm__ int32_t* out, __gm__ int32_t* a, int64_t out_shape0, int64_t a_shape0, int64_t shift)
{
    // An earlier kernel may have left the core in other modes than the library assumes.
    set_atomic_none();
    set_loop_size_outtoub(single_pass);

    // kernels.py:39  x = pto.Tile(a.dtype, (1, 64))
    VecTile<int32_t, 1, 64> x(1, 64);
    TASSIGN(x, 0x0);
    // kernels.py:40  pto.TLOAD(x, a)
    GlobalRows<int32_t> a_view(a, {1, a_shape0}, {a_shape0});
    TLOAD(x, a_view);
    // kernels.py:41  pto.TSRL(x, x, shift)
    set_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
    wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
    TSHRS(as<uint32_t>(x), as<uint32_t>(x), static_cast<uint32_t>(shift & 31));
    // kernels.py:42  pto.TSCAN(x, x)
    VecTile<int32_t, 1, 64> moved(1, 64);
    TASSIGN(moved, 0x100);
    for (int64_t round = 0; round < 6; ++round) {
        TEXPANDS(moved, 0);
        x.SetValidShape(1, 64 - (int64_t{1} << round));
        if (valid_cols(x) > 0) {
            TINSERT(moved, x, 0, int64_t{1} << round);
        }
        x.SetValidShape(1, 64);
        TADD(x, x, moved);
    }
    // kernels.py:43  pto.TSTORE(out, x)
    set_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
    wait_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
    if (valid_cols(x) > 0) {
        GlobalRows<int32_t> out_view(out, {1, out_shape0}, {out_shape0});
        TSTORE(out_view, x);
    }
}

void launch_extensions(
    void* stream, void* out, void* a, uint32_t cores, int64_t out_shape0, int64_t a_shape0, int64_t shift)
{
    PTOKIT_LAUNCH(
        extensions_kernel, cores, stream, static_cast<int32_t*>(out), static_cast<int32_t*>(a), out_shape0, a_shape0,
        shift);
}
