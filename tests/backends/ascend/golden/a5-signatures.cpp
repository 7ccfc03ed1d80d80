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
    auto words = tile_at<VecTile<uint16_t, 1, 64>>(0x0);
    auto top = tile_at<VecColumns<uint8_t, 32, 1>>(0x80);
    // kernels.py:23  bins = pto.Tile("uint32", (1, 256))
    auto bins = tile_at<VecTile<uint32_t, 1, 256>>(0xa0);
    // kernels.py:24  pto.TLOAD(words, keys)
    TLOAD(words, row_at(keys, keys_shape0));
    // kernels.py:25  pto.THISTOGRAM(bins, words, top, byte=pto.HistByte.BYTE_1)
    pipe_event<PIPE_MTE2, PIPE_V>(0);
    THISTOGRAM<HistByte::BYTE_1>(bins, words, top);
    // kernels.py:26  pto.TSTORE(counts, bins)
    pipe_event<PIPE_V, PIPE_MTE3>(0);
    TSTORE(row_at(counts, counts_shape0), bins);
    // kernels.py:27  x, y, mask = pto.Tile("float32", (1, 64)), pto.Tile("float32", (1, 64)), pto.Tile("uint8", (1, ...
    auto x = tile_at<VecTile<float, 1, 64>>(0x4a0);
    auto y = tile_at<VecTile<float, 1, 64>>(0x5a0);
    auto mask = tile_at<VecTile<uint8_t, 1, 32>>(0x80);
    // kernels.py:28  halves = pto.Tile("float16", (1, 64))
    auto halves = tile_at<VecTile<half, 1, 64>>(0x6a0);
    // kernels.py:29  pto.TLOAD(x, scores)
    TLOAD(x, row_at(scores, scores_shape0));
    // kernels.py:30  pto.TNEG(y, x)
    pipe_event<PIPE_MTE2, PIPE_V>(1);
    TNEG(y, x);
    // kernels.py:31  pto.TCMPS(mask, x, 0.5, pto.CmpMode.GT)
    TCMPS(mask, x, 0.5f, CmpMode::GT);
    // kernels.py:32  pto.TSEL(x, mask, x, y)
    TSEL(x, mask, x, y, scratch_at<VecTile<uint32_t, 1, 8>>(0x720));
    // kernels.py:33  pto.TCVT(halves, x, pto.RoundMode.CAST_FLOOR, pto.SaturationMode.ON)
    TCVT(halves, x, RoundMode::CAST_FLOOR, SaturationMode::ON);
    // kernels.py:34  pto.TSTORE(total, halves, atomic=pto.AtomicType.AtomicAdd)
    pipe_event<PIPE_V, PIPE_MTE3>(1);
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
