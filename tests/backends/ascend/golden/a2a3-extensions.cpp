// extensions, from kernels.py:37, for the vector cores of a2a3.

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
    set_mask_norm();
    set_vector_mask(-1, -1);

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
    set_flag(PIPE_V, PIPE_S, EVENT_ID0);
    wait_flag(PIPE_V, PIPE_S, EVENT_ID0);
    for (int64_t col = 0; col < 63; ++col) {
        const int64_t before = x.GetValue(col);
        const int64_t element = x.GetValue(col + 1);
        x.SetValue(col + 1, static_cast<int32_t>(before + element));
    }
    // kernels.py:43  pto.TSTORE(out, x)
    set_flag(PIPE_S, PIPE_MTE3, EVENT_ID0);
    wait_flag(PIPE_S, PIPE_MTE3, EVENT_ID0);
    set_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
    wait_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
    GlobalRows<int32_t> out_view(out, {1, out_shape0}, {out_shape0});
    TSTORE(out_view, x);
}

void launch_extensions(
    void* stream, void* out, void* a, uint32_t cores, int64_t out_shape0, int64_t a_shape0, int64_t shift)
{
    PTOKIT_LAUNCH(
        extensions_kernel, cores, stream, static_cast<int32_t*>(out), static_cast<int32_t*>(a), out_shape0, a_shape0,
        shift);
}
