// ConvTile. To the simulator a feature map is one row of elements, and filters are the matrix that their fractals make.

#pragma once

#include <ptokit/tiles.hpp>

namespace pto {

template <int64_t... Sides>
struct ConvTileShape {
    static constexpr int totalDimCount = sizeof...(Sides), dynamicDimCount = ((Sides == DYNAMIC) + ...);
    static constexpr int64_t staticShape[6] = {Sides...};
};

template <TileType Where, typename Element, int Size, Layout Order, typename Sides>
struct ConvTile {
    using DType = Element;
    using TileDType = Element*;
    using ShapeType = Sides;
    static constexpr TileType Loc = Where;
    static constexpr Layout layout = Order;
    static constexpr BLayout BFractal = BLayout::RowMajor;
    static constexpr int bufferSize = Size, totalDimCount = Sides::totalDimCount;
    static constexpr auto& staticShape = Sides::staticShape;
    static constexpr bool holds_filters = Order == Layout::FRACTAL_Z;
    static_assert(
        totalDimCount == (holds_filters ? 4 : Order == Layout::NC1HWC0 ? 5 : Order == Layout::NDC1HWC0 ? 6 : 0),
        "ptokit checks ConvTiles in NC1HWC0, NDC1HWC0, and FRACTAL_Z with four sides");

    ptokit_check::TileState state{
        int(Where), ptokit_check::code_of<Element>(), 1, 1, int(BFractal),
        int(holds_filters ? SLayout::ColMajor : SLayout::NoneBox), TileConfig::fractalABSize, 0, 0, 0, 0, 1, 1};

    ConvTile() { resize(nullptr); }

    template <typename... N, std::enable_if_t<(std::is_integral_v<N> && ...), int> = 0>
    explicit ConvTile(N... sides) { SetDynamicShape(sides...); }

    template <typename... N>
    void SetDynamicShape(N... sides)
    {
        static_assert(sizeof...(N) == Sides::dynamicDimCount, "give one number for each DYNAMIC side");
        const int64_t given[] = {int64_t(sides)..., 0};
        resize(given);
    }

    int64_t GetShape(int axis) const { return axis >= 0 && axis < totalDimCount ? shape[axis] : -1; }
    Element* data() const { return static_cast<Element*>(ptokit_check::pointer_to(state)); }

#define PTOKIT_FIELD(Type, Name, name, initial) \
    Type name = initial;                        \
    Type Get##Name() const { return name; }     \
    void Set##Name(Type value) { name = value; }

    PTOKIT_FIELD(uint16_t, FmapH, fmap_h, 0)
    PTOKIT_FIELD(uint16_t, FmapW, fmap_w, 0)
    PTOKIT_FIELD(uint16_t, ChannelSize, channel_size, 0)
    PTOKIT_FIELD(Element, PadValue, pad_value, Element{})
    PTOKIT_FIELD(uint16_t, FilterH, filter_h, 1)
    PTOKIT_FIELD(uint16_t, FilterW, filter_w, 1)
    PTOKIT_FIELD(uint8_t, StrideH, stride_h, 1)
    PTOKIT_FIELD(uint8_t, StrideW, stride_w, 1)
    PTOKIT_FIELD(uint8_t, DilationH, dilation_h, 1)
    PTOKIT_FIELD(uint8_t, DilationW, dilation_w, 1)
    PTOKIT_FIELD(uint16_t, RepeatStride, repeat_stride, 0)
    PTOKIT_FIELD(uint8_t, RepeatTime, repeat_time, 1)
    PTOKIT_FIELD(uint8_t, RepeatMode, repeat_mode, 0)
    PTOKIT_FIELD(uint16_t, DstStride, dst_stride, 0)
    PTOKIT_FIELD(uint16_t, DstMposition, dst_mposition, 0)
    PTOKIT_FIELD(bool, Transpose, transpose, false)
#undef PTOKIT_FIELD

    uint8_t GetPadList(uint8_t side) const { return pads[side & 3]; }
    void SetPadList(uint8_t side, uint8_t value) { pads[side & 3] = value; }
    const uint8_t* GetPadListArray() const { return pads; }
    void SetPadListArray(const uint8_t values[4]) { __builtin_memcpy(pads, values, sizeof pads); }

    // Calls `take` once with every field, in the order of FIELDS in isa/conv_tiles.py.
    template <typename Take>
    void ptokit_fields(Take take) const
    {
        take(
            fmap_h, fmap_w, shape[totalDimCount - 4], channel_size, pads[0], pads[1], pads[2], pads[3], pad_value,
            filter_h, filter_w, stride_h, stride_w, dilation_h, dilation_w, repeat_stride, repeat_time, repeat_mode,
            dst_stride, dst_mposition, transpose);
    }

private:
    int64_t shape[6] = {};
    uint8_t pads[4] = {};

    void resize(const int64_t* dynamic)
    {
        int64_t count = 1;
        for (int axis = 0; axis < totalDimCount; ++axis) {
            count *= shape[axis] = staticShape[axis] != DYNAMIC ? staticShape[axis] : dynamic ? *dynamic++ : 1;
        }
        state.valid_rows = state.height = holds_filters ? shape[0] * shape[3] : 1;
        state.valid_cols = state.width = holds_filters ? shape[1] * shape[2] : count;
    }
};

template <typename T>
inline constexpr bool is_conv_tile_v = false;

template <TileType Where, typename Element, int Size, Layout Order, typename Sides>
inline constexpr bool is_conv_tile_v<ConvTile<Where, Element, Size, Order, Sides>> = true;

}  // namespace pto
