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
    auto x = tile_at<VecTile<int32_t, 1, 64>>(0xb20);
    // kernels.py:40  pto.TLOAD(x, a)
    TLOAD(x, row_at(a, a_shape0));
    // kernels.py:41  pto.TSRL(x, x, shift)
    pipe_event<PIPE_MTE2, PIPE_V>(0);
    TSHRS(as<uint32_t>(x), as<uint32_t>(x), static_cast<uint32_t>(shift & 31));
    // kernels.py:42  pto.TSCAN(x, x)
    auto moved = tile_at<VecTile<int32_t, 1, 64>>(0x0);
    auto shifted = tile_at<VecTile<int32_t, 1, 72>>(0xa00);
    TEXPANDS(shifted, 0);
    pipe_barrier(PIPE_V);
    TINSERT(shifted, x, 0, 8);
    auto offsets = tile_at<VecTile<int32_t, 1, 64>>(0xc20);
    TCI<false>(offsets, 0, scratch_at<VecTile<float, 1, 640>>(0x0));
    set_mask_norm();
    set_vector_mask(-1, -1);
    pipe_barrier(PIPE_V);
    TADDS(offsets, offsets, 7);
    pipe_barrier(PIPE_V);
    TGATHER(moved, shifted, offsets, scratch_at<VecTile<int32_t, 1, 64>>(0x100));
    pipe_barrier(PIPE_V);
    TADD(x, x, moved);
    pipe_barrier(PIPE_V);
    TINSERT(shifted, x, 0, 8);
    auto offsets_2 = tile_at<VecTile<int32_t, 1, 64>>(0xc20);
    TCI<false>(offsets_2, 0, scratch_at<VecTile<float, 1, 640>>(0x0));
    set_mask_norm();
    set_vector_mask(-1, -1);
    pipe_barrier(PIPE_V);
    TADDS(offsets_2, offsets_2, 6);
    pipe_barrier(PIPE_V);
    TGATHER(moved, shifted, offsets_2, scratch_at<VecTile<int32_t, 1, 64>>(0x100));
    pipe_barrier(PIPE_V);
    TADD(x, x, moved);
    pipe_barrier(PIPE_V);
    TINSERT(shifted, x, 0, 8);
    auto offsets_3 = tile_at<VecTile<int32_t, 1, 64>>(0xc20);
    TCI<false>(offsets_3, 0, scratch_at<VecTile<float, 1, 640>>(0x0));
    set_mask_norm();
    set_vector_mask(-1, -1);
    pipe_barrier(PIPE_V);
    TADDS(offsets_3, offsets_3, 4);
    pipe_barrier(PIPE_V);
    TGATHER(moved, shifted, offsets_3, scratch_at<VecTile<int32_t, 1, 64>>(0x100));
    pipe_barrier(PIPE_V);
    TADD(x, x, moved);
    for (int64_t round = 0; round < 3; ++round) {
        pipe_barrier(PIPE_V);
        TEXPANDS(moved, 0);
        x.SetValidShape(1, 64 - (int64_t{8} << round));
        if (valid_cols(x) > 0) {
            pipe_barrier(PIPE_V);
            TINSERT(moved, x, 0, int64_t{8} << round);
        }
        x.SetValidShape(1, 64);
        pipe_barrier(PIPE_V);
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
