// Tiles. A tile object holds no elements, only what the simulator needs to find them.

#pragma once

#include <ptokit/builtins.hpp>
#include <ptokit/generated-enums.hpp>

namespace ptokit_check {

// The fields of TileWords in operands.py.
struct TileState {
    Word loc, code, height, width, outer, inner, fractal_bytes, pad;
    Word placed_at;  // The TASSIGN that gave it its address, or 0.
    Word address;
    Word is_alias;  // Its address came from another tile's data().
    Word valid_rows, valid_cols;

    // `tile = Tile(rows, cols)` is a common way to set the valid region, and on a chip it keeps the address.
    TileState& operator=(const TileState& other)
    {
        height = other.height, width = other.width, valid_rows = other.valid_rows, valid_cols = other.valid_cols;
        if (other.placed_at) {
            placed_at = other.placed_at, address = other.address, is_alias = other.is_alias;
        }
        return *this;
    }
};

// A pointer into a buffer has the address in its low half, so it survives a cast to uint32_t.
void place(TileState& tile, uint64_t address_or_pointer);
void* pointer_to(const TileState& tile);

}  // namespace ptokit_check

namespace pto {

constexpr int DYNAMIC = -1;

namespace TileConfig {
constexpr int alignedSize = 32, fixedRowSize = 16, fixedColSize = 16, fixedMxRowSize = 16, fixedMxColSize = 2;
constexpr int fractalABSize = 512, fractalCSize = 1024, fractalMxSize = 32;
}

template <
    TileType Where, typename Element, int Height, int Width, BLayout Outer = BLayout::RowMajor, int ValidHeight = Height,
    int ValidWidth = Width, SLayout Inner = SLayout::NoneBox, int FractalBytes = TileConfig::fractalABSize,
    auto Pad = PadValue::Null, CompactMode Packing = CompactMode::Null>
struct Tile {
    using DType = Element;
    using TileDType = Element*;
    static constexpr TileType Loc = Where;
    static constexpr BLayout BFractal = Outer;
    static constexpr SLayout SFractal = Inner;
    static constexpr CompactMode Compact = Packing;
    static constexpr auto PadVal = Pad;
    static constexpr bool isRowMajor = Outer == BLayout::RowMajor, isBoxedLayout = Inner != SLayout::NoneBox;
    static constexpr bool isInnerRowMajor = Inner == SLayout::RowMajor, isInnerColMajor = Inner == SLayout::ColMajor;
    static constexpr int Rows = Height, Cols = Width, Numel = Height * Width, SFractalSize = FractalBytes;
    static constexpr int ValidRow = ValidHeight, ValidCol = ValidWidth;
    static constexpr int RowStride = isRowMajor ? Width : 1, ColStride = isRowMajor ? 1 : Height;
    static constexpr int InnerNumel = isBoxedLayout ? FractalBytes / sizeof(Element) : 1;
    static constexpr int InnerRows = !isBoxedLayout ? 1 : isInnerRowMajor ? 16 : InnerNumel / 16;
    static constexpr int InnerCols = InnerNumel / InnerRows;

    ptokit_check::TileState state{
        int(Where), ptokit_check::code_of<Element>(), Height, Width, int(Outer), int(Inner), FractalBytes,
        int64_t(Pad), 0, 0, 0, ValidHeight, ValidWidth};

    Tile() {}

    Tile(unsigned side)
    {
        static_assert((ValidRow == DYNAMIC) != (ValidCol == DYNAMIC), "give one number for each DYNAMIC valid side");
        (ValidRow == DYNAMIC ? state.valid_rows : state.valid_cols) = side;
    }

    Tile(unsigned rows, unsigned cols) { SetValidShape(rows, cols); }

    void SetValidRow(unsigned rows)
    {
        static_assert(ValidRow == DYNAMIC, "only a DYNAMIC number of valid rows can be set");
        state.valid_rows = rows;
    }

    void SetValidCol(unsigned cols)
    {
        static_assert(ValidCol == DYNAMIC, "only a DYNAMIC number of valid columns can be set");
        state.valid_cols = cols;
    }

    void SetValidShape(unsigned rows, unsigned cols) { SetValidRow(rows), SetValidCol(cols); }

    template <int Side = ValidRow, std::enable_if_t<Side != DYNAMIC, int> = 0>
    static constexpr unsigned GetValidRow() { return Side; }
    template <int Side = ValidRow, std::enable_if_t<Side == DYNAMIC, int> = 0>
    unsigned GetValidRow() const { return state.valid_rows; }
    template <int Side = ValidCol, std::enable_if_t<Side != DYNAMIC, int> = 0>
    static constexpr unsigned GetValidCol() { return Side; }
    template <int Side = ValidCol, std::enable_if_t<Side == DYNAMIC, int> = 0>
    unsigned GetValidCol() const { return state.valid_cols; }

    Element* data() const { return static_cast<Element*>(ptokit_check::pointer_to(state)); }

    Element GetValue(uint32_t offset) const
    {
        Element value;
        access(ptokit_check::GET_VALUE, offset, 0);
        ptokit_check::receive(&value, sizeof value);
        return value;
    }

    void SetValue(uint32_t offset, Element value)
    {
        ptokit_check::Word bits = 0;
        __builtin_memcpy(&bits, &value, sizeof value);
        access(ptokit_check::SET_VALUE, offset, bits);
    }

    // A hint for the cube unit, which changes no result.
    bool GetKAligned() const { return k_aligned; }
    void SetKAligned(bool aligned) { k_aligned = aligned; }

private:
    bool k_aligned = false;

    void access(ptokit_check::Message kind, uint32_t offset, ptokit_check::Word bits) const
    {
        static_assert(Where == TileType::Vec, "the scalar unit reaches only Vec tiles");
        ptokit_check::ptokit_uses_vector_tiles();
        const struct {
            ptokit_check::Word offset, bits;
            ptokit_check::TileState tile;
        } words{offset, bits, state};
        ptokit_check::send(kind, &words.offset, sizeof words / sizeof bits);
    }
};

#ifdef PTO_NPU_ARCH_A2A3
constexpr BLayout ptokit_left_layout = BLayout::RowMajor;
#else
constexpr BLayout ptokit_left_layout = BLayout::ColMajor;
#endif

#define PTOKIT_TILE_ALIASES(Name, Where, Outer, Inner, Bytes)                                                          \
    template <typename T, int Rows, int Cols, int ValidRows = Rows, int ValidCols = Cols>                              \
    using Name = Tile<TileType::Where, T, Rows, Cols, Outer, ValidRows, ValidCols, SLayout::Inner, TileConfig::Bytes>; \
    template <typename T, int Rows, int Cols, int ValidRows = Rows, int ValidCols = Cols>                              \
    using Name##Compact = Tile<                                                                                        \
        TileType::Where, T, Rows, Cols, Outer, ValidRows, ValidCols, SLayout::Inner, TileConfig::Bytes,                \
        PadValue::Null, CompactMode::Normal>;

PTOKIT_TILE_ALIASES(TileLeft, Left, ptokit_left_layout, RowMajor, fractalABSize)
PTOKIT_TILE_ALIASES(TileRight, Right, BLayout::RowMajor, ColMajor, fractalABSize)
PTOKIT_TILE_ALIASES(TileAcc, Acc, BLayout::ColMajor, RowMajor, fractalCSize)
PTOKIT_TILE_ALIASES(TileLeftScale, ScaleLeft, BLayout::RowMajor, RowMajor, fractalMxSize)
PTOKIT_TILE_ALIASES(TileRightScale, ScaleRight, BLayout::ColMajor, ColMajor, fractalMxSize)
#undef PTOKIT_TILE_ALIASES

template <typename T, typename = void>
inline constexpr bool is_tile_data_v = false;

template <typename T>
inline constexpr bool is_tile_data_v<T, std::void_t<decltype(T::BFractal), decltype(T::state)>> = true;

template <typename T, typename Address, std::enable_if_t<is_tile_data_v<T>, int> = 0>
void TASSIGN(T& tile, Address address)
{
    static_assert(std::is_integral_v<Address> || std::is_enum_v<Address>, "a tile's address is an integer");
    ptokit_check::place(tile.state, address);
}

template <size_t Address, typename T>
void TASSIGN(T& tile) { ptokit_check::place(tile.state, Address); }

// In C++ this moves no data: dst becomes another name for src's bytes.
template <typename Dst, typename Src, typename... Events>
RecordEvent TRESHAPE(Dst& dst, Src& src, Events&... events)
{
    static_assert(Dst::Loc == Src::Loc, "TRESHAPE stays within a buffer");
    static_assert(
        Dst::Numel * sizeof(typename Dst::DType) == Src::Numel * sizeof(typename Src::DType),
        "TRESHAPE needs tiles of one size");
    (events.Wait(), ...);
    ptokit_check::place(dst.state, reinterpret_cast<uintptr_t>(src.data()));
    return {};
}

// Where the cube unit reads the scales of the factor that lies at this pointer.
inline uint64_t GetScaleAddr(const void* factor) { return uint32_t(reinterpret_cast<uintptr_t>(factor)) >> 4; }

template <typename Scales, typename Factor, typename... Events>
RecordEvent TGET_SCALE_ADDR(Scales& scales, Factor& factor, Events&... events)
{
    (events.Wait(), ...);
    TASSIGN(scales, GetScaleAddr(factor.data()));
    return {};
}

// A pad value of the author's own is its bits, above a mark.
template <typename T>
constexpr PadValue PadValueCustom(T value)
{
    using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, std::conditional_t<sizeof(T) == 2, uint16_t, uint8_t>>;
    return PadValue(uint64_t(PadValue::CustomBase) | __builtin_bit_cast(Bits, value));
}

}  // namespace pto
