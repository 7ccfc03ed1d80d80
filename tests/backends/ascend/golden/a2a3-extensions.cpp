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
    TASSIGN(x, 0xb20);
    // kernels.py:40  pto.TLOAD(x, a)
    GlobalRows<int32_t> a_view(a, {1, a_shape0}, {a_shape0});
    TLOAD(x, a_view);
    // kernels.py:41  pto.TSRL(x, x, shift)
    set_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
    wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
    TSHRS(as<uint32_t>(x), as<uint32_t>(x), static_cast<uint32_t>(shift & 31));
    // kernels.py:42  pto.TSCAN(x, x)
    VecTile<int32_t, 1, 64> moved(1, 64);
    TASSIGN(moved, 0x0);
    VecTile<int32_t, 1, 72> shifted(1, 72);
    TASSIGN(shifted, 0xa00);
    TEXPANDS(shifted, 0);
    pipe_barrier(PIPE_V);
    TINSERT(shifted, x, 0, 8);
    VecTile<int32_t, 1, 64> offsets(1, 64);
    TASSIGN(offsets, 0xc20);
    VecTile<float, 1, 640> tci_scratch(1, 640);
    TASSIGN(tci_scratch, 0x0);
    TCI<decltype(offsets), decltype(tci_scratch), decltype(offsets)::DType, false>(offsets, 0, tci_scratch);
    set_mask_norm();
    set_vector_mask(-1, -1);
    VecTile<int32_t, 1, 64> offsets_2(1, 64);
    TASSIGN(offsets_2, 0xc20);
    pipe_barrier(PIPE_V);
    TADDS(offsets_2, offsets, 7);
    VecTile<int32_t, 1, 64> tgather_scratch(1, 64);
    TASSIGN(tgather_scratch, 0x100);
    pipe_barrier(PIPE_V);
    TGATHER(moved, shifted, offsets_2, tgather_scratch);
    pipe_barrier(PIPE_V);
    TADD(x, x, moved);
    pipe_barrier(PIPE_V);
    TINSERT(shifted, x, 0, 8);
    VecTile<int32_t, 1, 64> offsets_3(1, 64);
    TASSIGN(offsets_3, 0xc20);
    VecTile<float, 1, 640> tci_scratch_2(1, 640);
    TASSIGN(tci_scratch_2, 0x0);
    TCI<decltype(offsets_3), decltype(tci_scratch_2), decltype(offsets_3)::DType, false>(offsets_3, 0, tci_scratch_2);
    set_mask_norm();
    set_vector_mask(-1, -1);
    VecTile<int32_t, 1, 64> offsets_4(1, 64);
    TASSIGN(offsets_4, 0xc20);
    pipe_barrier(PIPE_V);
    TADDS(offsets_4, offsets_3, 6);
    VecTile<int32_t, 1, 64> tgather_scratch_2(1, 64);
    TASSIGN(tgather_scratch_2, 0x100);
    pipe_barrier(PIPE_V);
    TGATHER(moved, shifted, offsets_4, tgather_scratch_2);
    pipe_barrier(PIPE_V);
    TADD(x, x, moved);
    pipe_barrier(PIPE_V);
    TINSERT(shifted, x, 0, 8);
    VecTile<int32_t, 1, 64> offsets_5(1, 64);
    TASSIGN(offsets_5, 0xc20);
    VecTile<float, 1, 640> tci_scratch_3(1, 640);
    TASSIGN(tci_scratch_3, 0x0);
    TCI<decltype(offsets_5), decltype(tci_scratch_3), decltype(offsets_5)::DType, false>(offsets_5, 0, tci_scratch_3);
    set_mask_norm();
    set_vector_mask(-1, -1);
    VecTile<int32_t, 1, 64> offsets_6(1, 64);
    TASSIGN(offsets_6, 0xc20);
    pipe_barrier(PIPE_V);
    TADDS(offsets_6, offsets_5, 4);
    VecTile<int32_t, 1, 64> tgather_scratch_3(1, 64);
    TASSIGN(tgather_scratch_3, 0x100);
    pipe_barrier(PIPE_V);
    TGATHER(moved, shifted, offsets_6, tgather_scratch_3);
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
