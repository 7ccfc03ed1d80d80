// signatures, from kernels.py:20, for the vector cores of a5.

#include "signatures.hpp"

#include <pto/pto-inst.hpp>

#include "ptokit-kernel.hpp"

using namespace pto;
using namespace ptokit;

extern "C" __global__ AICORE void signatures_kernel(
    __gm__ uint32_t* counts, __gm__ half* total, __gm__ uint16_t* keys, __gm__ float* scores, int64_t counts_shape0,
    int64_t total_shape0, int64_t keys_shape0, int64_t scores_shape0)
{
    // An earlier kernel may have left the core in other modes than the library assumes.
    set_atomic_none();
    set_loop_size_outtoub(single_pass);

    // kernels.py:22  words, top = pto.Tile(keys.dtype, (1, 64)), pto.Tile("uint8", (32, 1))
    VecTile<uint16_t, 1, 64> words(1, 64);
    TASSIGN(words, 0x0);
    VecColumns<uint8_t, 32, 1> top(32, 1);
    TASSIGN(top, 0x80);
    // kernels.py:23  bins = pto.Tile("uint32", (1, 256))
    VecTile<uint32_t, 1, 256> bins(1, 256);
    TASSIGN(bins, 0xa0);
    // kernels.py:24  pto.TLOAD(words, keys)
    GlobalRows<uint16_t> keys_view(keys, {1, keys_shape0}, {keys_shape0});
    TLOAD(words, keys_view);
    // kernels.py:25  pto.THISTOGRAM(bins, words, top, byte=pto.HistByte.BYTE_1)
    set_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
    wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
    THISTOGRAM<HistByte::BYTE_1>(bins, words, top);
    // kernels.py:26  pto.TSTORE(counts, bins)
    set_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
    wait_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
    GlobalRows<uint32_t> counts_view(counts, {1, counts_shape0}, {counts_shape0});
    TSTORE(counts_view, bins);
    // kernels.py:27  x, y, mask = pto.Tile("float32", (1, 64)), pto.Tile("float32", (1, 64)), pto.Tile("uint8", (1, 32))
    VecTile<float, 1, 64> x(1, 64);
    TASSIGN(x, 0x4a0);
    VecTile<float, 1, 64> y(1, 64);
    TASSIGN(y, 0x5a0);
    VecTile<uint8_t, 1, 32> mask(1, 32);
    TASSIGN(mask, 0x80);
    // kernels.py:28  halves = pto.Tile("float16", (1, 64))
    VecTile<half, 1, 64> halves(1, 64);
    TASSIGN(halves, 0x6a0);
    // kernels.py:29  pto.TLOAD(x, scores)
    GlobalRows<float> scores_view(scores, {1, scores_shape0}, {scores_shape0});
    TLOAD(x, scores_view);
    // kernels.py:30  pto.TNEG(y, x)
    set_flag(PIPE_MTE2, PIPE_V, EVENT_ID1);
    wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID1);
    TNEG(y, x);
    // kernels.py:31  pto.TCMPS(mask, x, 0.5, pto.CmpMode.GT)
    TCMPS(mask, x, 0.5f, CmpMode::GT);
    // kernels.py:32  pto.TSEL(x, mask, x, y)
    VecTile<uint32_t, 1, 8> tsel_scratch(1, 8);
    TASSIGN(tsel_scratch, 0x720);
    TSEL(x, mask, x, y, tsel_scratch);
    // kernels.py:33  pto.TCVT(halves, x, pto.RoundMode.CAST_FLOOR, pto.SaturationMode.ON)
    TCVT(halves, x, RoundMode::CAST_FLOOR, SaturationMode::ON);
    // kernels.py:34  pto.TSTORE(total, halves, atomic=pto.AtomicType.AtomicAdd)
    set_flag(PIPE_V, PIPE_MTE3, EVENT_ID1);
    wait_flag(PIPE_V, PIPE_MTE3, EVENT_ID1);
    GlobalRows<half> total_view(total, {1, total_shape0}, {total_shape0});
    TSTORE<decltype(halves), decltype(total_view), AtomicType::AtomicAdd>(total_view, halves);
}

void launch_signatures(
    void* stream, void* counts, void* total, void* keys, void* scores, uint32_t cores, int64_t counts_shape0,
    int64_t total_shape0, int64_t keys_shape0, int64_t scores_shape0)
{
    PTOKIT_LAUNCH(
        signatures_kernel, cores, stream, static_cast<uint32_t*>(counts), static_cast<half*>(total),
        static_cast<uint16_t*>(keys), static_cast<float*>(scores), counts_shape0, total_shape0, keys_shape0,
        scores_shape0);
}
