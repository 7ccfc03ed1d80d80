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
    auto x = tile_at<VecTile<int32_t, 1, 64>>(0x0);
    // kernels.py:40  pto.TLOAD(x, a)
    TLOAD(x, row_at(a, a_shape0));
    // kernels.py:41  pto.TSRL(x, x, shift)
    pipe_event<PIPE_MTE2, PIPE_V>(0);
    TSHRS(as<uint32_t>(x), as<uint32_t>(x), static_cast<uint32_t>(shift & 31));
    // kernels.py:42  pto.TSCAN(x, x)
    auto moved = tile_at<VecTile<int32_t, 1, 64>>(0x100);
    for (int64_t round = 0; round < 6; ++round) {
        TEXPANDS(moved, 0);
        x.SetValidShape(1, 64 - (int64_t{1} << round));
        if (valid_cols(x) > 0) { TINSERT(moved, x, 0, int64_t{1} << round); }
        x.SetValidShape(1, 64);
        TADD(x, x, moved);
    }
    // kernels.py:43  pto.TSTORE(out, x)
    pipe_event<PIPE_V, PIPE_MTE3>(0);
    if (valid_cols(x) > 0) { TSTORE(row_at(out, out_shape0), x); }
}

void launch_extensions(
    void* stream, void* out, void* a, uint32_t cores, int64_t out_shape0, int64_t a_shape0, int64_t shift)
{
    PTOKIT_LAUNCH(
        extensions_kernel, cores, stream, static_cast<int32_t*>(out), static_cast<int32_t*>(a), out_shape0, a_shape0,
        shift);
}
