// The short type names and small helpers that exported kernels use.

#pragma once

#include <cstdint>
#include <pto/pto-inst.hpp>
#include <stdexcept>
#include <type_traits>

#ifdef __CPU_SIM
#include "ptokit-cpu-sim.hpp"
#else
#define PTOKIT_LAUNCH(kernel, cores, stream, ...) kernel<<<cores, nullptr, stream>>>(__VA_ARGS__)
#endif

// In a kernel: stop the core if an instruction is about to pass one of the chip's limits.
#define PTOKIT_REQUIRE(condition, message) \
    do {                                   \
        PTO_ASSERT(condition, message);    \
        if (!(condition)) {                \
            trap();                        \
        }                                  \
    } while (0)

// A chip prints only in a build with -D_DEBUG --cce-enable-print.
#if defined(_DEBUG) || defined(__CPU_SIM)
#define PTOKIT_PRINT(...) cce::printf(__VA_ARGS__)
#else
#define PTOKIT_PRINT(...) ((void)0)
#endif

namespace ptokit {

// In a launcher: refuse tensors that would take an instruction past one of the chip's limits.
inline void require_at_launch(bool condition, const char* message)
{
    if (!condition) {
        throw std::invalid_argument(message);
    }
}

// The library declares its tiles only under this condition.
#if defined(__CPU_SIM) || defined(__CCE_AICORE__)

using namespace pto;

// Tiles. Each has a run-time valid region, which its constructor takes.

template <TileType Loc, typename T, int Rows, int Cols, BLayout Outer, SLayout Inner, auto Pad = PadValue::Null>
using AnyTile = Tile<Loc, T, Rows, Cols, Outer, DYNAMIC, DYNAMIC, Inner, TileConfig::fractalABSize, Pad>;

template <typename T, int Rows, int Cols, auto Pad = PadValue::Null>
using VecTile = AnyTile<TileType::Vec, T, Rows, Cols, BLayout::RowMajor, SLayout::NoneBox, Pad>;

template <typename T, int Rows, int Cols, auto Pad = PadValue::Null>
using VecColumns = AnyTile<TileType::Vec, T, Rows, Cols, BLayout::ColMajor, SLayout::NoneBox, Pad>;

// A tile at a byte address of its buffer.
template <typename T>
PTO_INTERNAL T tile_at(int64_t address, int64_t rows = T::Rows, int64_t cols = T::Cols)
{
    T tile(rows, cols);
    TASSIGN(tile, address);
    return tile;
}

// The same for one instruction's tmp. It lasts until the end of the statement.
template <typename T>
PTO_INTERNAL T& scratch_at(int64_t address, T&& tile = T(T::Rows, T::Cols))
{
    TASSIGN(tile, address);
    return static_cast<T&>(tile);
}

template <typename T>
PTO_INTERNAL int64_t int_at(T& tile, int64_t offset) { return tile.GetValue(offset); }

template <typename T>
PTO_INTERNAL int64_t valid_rows(T& tile) { return tile.GetValidRow(); }

template <typename T>
PTO_INTERNAL int64_t valid_cols(T& tile) { return tile.GetValidCol(); }

// Matrices in global memory: (pointer, {rows, columns}, {step between rows, or between columns}).

template <typename T>
using GlobalRows = GlobalTensor<T, Shape<1, 1, 1, DYNAMIC, DYNAMIC>, Stride<1, 1, 1, DYNAMIC, 1>, Layout::ND>;

template <typename T>
using GlobalColumns = GlobalTensor<T, Shape<1, 1, 1, DYNAMIC, DYNAMIC>, Stride<1, 1, 1, 1, DYNAMIC>, Layout::DN>;

// One row, for a single transfer. It lasts until the end of the statement.
template <typename T>
PTO_INTERNAL GlobalRows<T>& row_at(__gm__ T* start, int64_t length, GlobalRows<T>&& view = {nullptr, {1, 1}, {1}})
{
    return view = GlobalRows<T>(start, {1, length}, {length});
}

// Second names for a tile's bytes. None moves data. Instructions take references, so each name lives in a default
// argument, which lasts until the end of the statement.

template <typename View, typename T>
PTO_INTERNAL View& placed_over(View& view, T& tile, int64_t rows, int64_t cols)
{
    view.SetValidShape(rows, cols);
    TASSIGN(view, reinterpret_cast<uintptr_t>(tile.data()));
    return view;
}

// With another valid region.
template <typename T>
PTO_INTERNAL T& cut(T& tile, int64_t rows, int64_t cols, T&& view = T())
{
    return placed_over(view, tile, rows, cols);
}

// With the type and valid region of `model`.
template <typename Model, typename T>
PTO_INTERNAL Model& like(Model& model, T& tile, Model&& view = Model())
{
    return placed_over(view, tile, model.GetValidRow(), model.GetValidCol());
}

// With elements of type E.
template <
    typename E, typename T, int Size = sizeof(typename T::DType),
    typename View = AnyTile<T::Loc, E, T::Rows, T::Cols * Size / sizeof(E), T::BFractal, T::SFractal, T::PadVal>>
PTO_INTERNAL View& as(T& tile, View&& view = View())
{
    return placed_over(view, tile, tile.GetValidRow(), (tile.GetValidCol() * Size + sizeof(E) - 1) / sizeof(E));
}

// A ColMajor tile as the RowMajor tile of its transpose.
template <typename T, typename View = VecTile<typename T::DType, T::Cols, T::Rows, T::PadVal>>
PTO_INTERNAL View& transposed(T& tile, View&& view = View())
{
    return placed_over(view, tile, tile.GetValidCol(), tile.GetValidRow());
}

// With a smaller physical shape. Its rows are as far apart as the tile's, or it has only one.
template <int Rows, int Cols, typename T, typename View = VecTile<typename T::DType, Rows, Cols>>
PTO_INTERNAL View& narrowed(T& tile, View&& view = View())
{
    return placed_over(view, tile, tile.GetValidRow(), tile.GetValidCol());
}

template <typename T, typename View = VecTile<int32_t, 1, T::Numel * sizeof(typename T::DType) / 4>>
PTO_INTERNAL View& whole_words(T& tile, View&& view = View())
{
    return placed_over(view, tile, 1, View::Cols);
}

// For Coalesce::Row, whose indices must have one valid row in their type.
template <
    typename T, typename View = Tile<TileType::Vec, typename T::DType, 1, T::Cols, BLayout::RowMajor, 1, DYNAMIC>>
PTO_INTERNAL View& row_indices(T& tile, View&& view = View())
{
    view.SetValidCol(tile.GetValidCol());
    TASSIGN(view, reinterpret_cast<uintptr_t>(tile.data()));
    return static_cast<View&>(view);
}

// For the compare form of TGATHER on A2/A3, which also uses the bytes that follow its tmp.
template <int Bytes, typename T, typename View = VecTile<uint8_t, 1, Bytes>>
PTO_INTERNAL View& match_mask(T& tile, View&& view = View())
{
    return placed_over(view, tile, 1, Bytes);
}

// Instructions.

// A5 can repeat a load in two outer loops, whose counts share a register. This is one round of each.
constexpr uint64_t single_pass = 1 << 21 | 1;

// What is issued to Target from here on waits for what has been issued to Source.
template <auto Source, auto Target>
PTO_INTERNAL void pipe_event(int64_t id)
{
    set_flag(Source, Target, static_cast<event_t>(id));
    wait_flag(Source, Target, static_cast<event_t>(id));
}

// For instructions in which the scalar unit touches a tile before it has waited for the vector unit.
PTO_INTERNAL void wait_for_vector_pipe()
{
    set_flag(PIPE_V, PIPE_S, EVENT_ID0);
    wait_flag(PIPE_V, PIPE_S, EVENT_ID0);
}

// For A2/A3's gather of elements, which reads through the scalar unit's cache.
PTO_INTERNAL void drop_scalar_cache()
{
    dcci((__gm__ void*)0, cache_line_t::ENTIRE_DATA_CACHE);
    dsb(DSB_DDR);
}

// For versions of the library that have the old names. Where it has these itself, overload resolution prefers its own.
template <typename... Tiles>
PTO_INTERNAL void TMADD(Tiles&... tiles) { TFUSEDMULADD(tiles...); }

template <typename... Tiles>
PTO_INTERNAL void TMULA(Tiles&... tiles) { TMULADDDST(tiles...); }

// The library wants every operand's type ahead of these options. Here the types are deduced.
template <CmpMode Mode, typename Dst, typename Src, typename Key, typename Counts, typename Tmp>
PTO_INTERNAL void TGATHER(Dst& dst, Src& src, Key& key, Counts& counts, Tmp& tmp, int offset)
{
    pto::TGATHER<Dst, Src, Key, Counts, Tmp, Mode>(dst, src, key, counts, tmp, offset);
}

template <MaskPattern Pattern, auto... Axis, typename Dst, typename Src>
PTO_INTERNAL void TGATHER(Dst& dst, Src& src) { pto::TGATHER<Dst, Src, Pattern, Axis...>(dst, src); }

template <bool Exhausted, typename Dst, typename Tmp, typename... Lists>
PTO_INTERNAL void TMRGSORT(Dst& dst, MrgSortExecutedNumList& executed, Tmp& tmp, Lists&... lists)
{
    pto::TMRGSORT<Dst, Tmp, Lists..., Exhausted>(dst, executed, tmp, lists...);
}

template <bool Descending, typename Dst, typename... Tmp>
PTO_INTERNAL void TCI(Dst& dst, typename Dst::DType start, Tmp&... tmp)
{
    pto::TCI<Dst, Tmp..., typename Dst::DType, Descending>(dst, start, tmp...);
}

// Puts what a merge took from each list into the first row of a tile, for any pipe to read.
template <int Lists, typename T>
PTO_INTERNAL void store_counts(T& tile, const MrgSortExecutedNumList& taken)
{
    const uint16_t counts[] = {taken.mrgSortList0, taken.mrgSortList1, taken.mrgSortList2, taken.mrgSortList3};
    for (int list = 0; list < Lists; ++list) {
        tile.SetValue(list * T::ColStride, counts[list]);
    }
    pipe_barrier(PIPE_ALL);
}

// Scalars.

PTO_INTERNAL int64_t core_id() { return get_block_idx(); }
PTO_INTERNAL int64_t core_count() { return get_block_num(); }

// The scalar unit has a cache that neither the transfer pipes nor the other cores see.
template <typename T>
PTO_INTERNAL T load_scalar(__gm__ T* address)
{
    dcci((__gm__ void*)address, cache_line_t::SINGLE_CACHE_LINE);
    dsb(DSB_DDR);
    return *address;
}

template <typename T, typename Value>
PTO_INTERNAL void store_scalar(__gm__ T* address, Value value)
{
    dcci((__gm__ void*)address, cache_line_t::SINGLE_CACHE_LINE);
    *address = value;
    dcci((__gm__ void*)address, cache_line_t::SINGLE_CACHE_LINE);
    dsb(DSB_DDR);
}

template <typename T>
PTO_INTERNAL T from_bits(std::conditional_t<sizeof(T) == 4, uint32_t, uint16_t> bits)
{
    return __builtin_bit_cast(T, bits);
}

PTO_INTERNAL float to_float(bfloat16_t value)
{
    return from_bits<float>(uint32_t{__builtin_bit_cast(uint16_t, value)} << 16);
}

PTO_INTERNAL bfloat16_t to_bfloat16(float value)
{
    const uint32_t bits = __builtin_bit_cast(uint32_t, value);
    return from_bits<bfloat16_t>(value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

// Truncates and saturates. NaN gives 0.
PTO_INTERNAL int64_t to_int64(float value)
{
    return value != value ? 0 : value >= 0x1p63f ? INT64_MAX : value <= -0x1p63f ? INT64_MIN : int64_t(value);
}

// Bit 46 says that an 8-bit result is signed.
template <typename T>
PTO_INTERNAL uint64_t quant_scale(float scale)
{
    return __builtin_bit_cast(uint32_t, scale) | uint64_t{std::is_same_v<T, int8_t>} << 46;
}

template <typename A, typename B>
PTO_INTERNAL std::common_type_t<A, B> min_of(A a, B b) { return a < b ? a : b; }

template <typename A, typename B>
PTO_INTERNAL std::common_type_t<A, B> max_of(A a, B b) { return a > b ? a : b; }

template <typename T>
PTO_INTERNAL T abs_of(T value) { return value > 0 ? value : 0 - value; }

// Python's // and %.
template <typename A, typename B>
PTO_INTERNAL std::common_type_t<A, B> floor_div(A a, B b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }

template <typename A, typename B>
PTO_INTERNAL std::common_type_t<A, B> floor_mod(A a, B b) { return a - floor_div(a, b) * b; }

PTO_INTERNAL int64_t leading_zeros(uint64_t value) { return value ? __builtin_clzll(value) : 64; }
PTO_INTERNAL int64_t bit_length(uint64_t value) { return 64 - leading_zeros(value); }

PTO_INTERNAL float sqrt_of(float value) { return __builtin_sqrtf(value); }

// A float of 2^23 or more is already whole.
PTO_INTERNAL float trunc_of(float value) { return abs_of(value) < 0x1p23f ? float(int32_t(value)) : value; }
PTO_INTERNAL float floor_of(float value) { return trunc_of(value) > value ? trunc_of(value) - 1 : trunc_of(value); }
PTO_INTERNAL float ceil_of(float value) { return -floor_of(-value); }

PTO_INTERNAL float rint_of(float value)
{
    const float shift = value < 0 ? -0x1p23f : 0x1p23f;
    return abs_of(value) < 0x1p23f ? value + shift - shift : value;
}

#endif

}  // namespace ptokit
