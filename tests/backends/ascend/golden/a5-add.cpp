// add, from kernels.py:6, for the vector cores of a5.

#include "add.hpp"

#include <pto/pto-inst.hpp>

#include "ptokit-kernel.hpp"

using namespace pto;
using namespace ptokit;

extern "C" __global__ AICORE void add_kernel(
    __gm__ float* out, __gm__ float* a, __gm__ float* b, int64_t out_shape1, int64_t a_shape0, int64_t a_shape1,
    int64_t b_shape1)
{
    // An earlier kernel may have left the core in other modes than the library assumes.
    set_atomic_none();
    set_loop_size_outtoub(single_pass);

    int64_t parity = 1;
    // kernels.py:8  x = pto.Tile(a.dtype, (16, 64))
    auto x = tile_at<VecTile<float, 16, 64>>(0x0);
    // kernels.py:9  y = pto.Tile(a.dtype, (16, 64))
    auto y = tile_at<VecTile<float, 16, 64>>(0x2000);
    // kernels.py:10  for row in range(pto.core_id() * 16, a.shape[0], pto.core_count() * 16):
    for (int64_t row = core_id() * 16; row < a_shape0; row += core_count() * 16) {
        parity ^= 1;
        TASSIGN(x, parity * 4096);
        TASSIGN(y, 0x2000 + parity * 4096);
        // kernels.py:11  rows = min(16, a.shape[0] - row)
        const int64_t rows = min_of(a_shape0 - row, 16);
        // kernels.py:12  x.set_valid(rows, 64)
        x.SetValidShape(rows, 64);
        // kernels.py:13  y.set_valid(rows, 64)
        y.SetValidShape(rows, 64);
        // kernels.py:14  pto.TLOAD(x, a[row : row + rows, :])
        GlobalRows<float> a_view(a + row * a_shape1, {rows, a_shape1}, {a_shape1});
        TLOAD(x, a_view);
        // kernels.py:15  pto.TLOAD(y, b[row : row + rows, :])
        GlobalRows<float> b_view(b + row * b_shape1, {rows, b_shape1}, {b_shape1});
        TLOAD(y, b_view);
        // kernels.py:16  pto.TADD(x, x, y)
        pipe_event<PIPE_MTE2, PIPE_V>(parity);
        TADD(x, x, y);
        // kernels.py:17  pto.TSTORE(out[row : row + rows, :], x)
        pipe_event<PIPE_MTE3, PIPE_MTE2>(parity);
        pipe_event<PIPE_V, PIPE_MTE3>(parity);
        GlobalRows<float> out_view(out + row * out_shape1, {rows, out_shape1}, {out_shape1});
        TSTORE(out_view, x);
    }
}

void launch_add(
    void* stream, void* out, void* a, void* b, uint32_t cores, int64_t out_shape1, int64_t a_shape0, int64_t a_shape1,
    int64_t b_shape1)
{
    require_at_launch(
        a_shape1 <= 0x3fffffff, "a's rows may be at most 1073741823 elements apart on a5; move them one by one");
    require_at_launch(
        b_shape1 <= 0x3fffffff, "b's rows may be at most 1073741823 elements apart on a5; move them one by one");
    require_at_launch(
        out_shape1 <= 0x3fffffff, "out's rows may be at most 1073741823 elements apart on a5; move them one by one");
    PTOKIT_LAUNCH(
        add_kernel, cores, stream, static_cast<float*>(out), static_cast<float*>(a), static_cast<float*>(b), out_shape1,
        a_shape0, a_shape1, b_shape1);
}
