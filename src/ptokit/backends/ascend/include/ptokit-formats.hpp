// Block formats and feature maps, as the library wants to see them. None of this moves data.

#pragma once

#include "ptokit-kernel.hpp"

#if defined(__CPU_SIM) || defined(__CCE_AICORE__)

namespace ptokit {

// A tile of scales, in boxes of 16 lines by two groups.
template <TileType Loc, typename T, int Rows, int Cols, BLayout Outer, SLayout Inner>
using ScaleTile = Tile<Loc, T, Rows, Cols, Outer, DYNAMIC, DYNAMIC, Inner, TileConfig::fractalMxSize>;

// A tile with a row for each 16 lines, as the tile of scales that has its bytes.
template <
    typename T, typename View = ScaleTile<
                    T::Loc, typename T::DType, T::Rows * 16, T::Cols / 16, BLayout::RowMajor, SLayout::RowMajor>>
PTO_INTERNAL View& in_boxes(T& tile, View&& view = View())
{
    return placed_over(view, tile, tile.GetValidRow() * 16, tile.GetValidCol() / 16);
}

// Kernels move 4-bit elements as bytes. This is such a tile with its elements counted singly.
template <
    typename E, typename T, int Down = T::Loc == TileType::Right ? 2 : 1, int Across = 3 - Down,
    typename View = Tile<
        T::Loc, E, T::Rows * Down, T::Cols * Across, T::BFractal, DYNAMIC, DYNAMIC, T::SFractal, T::SFractalSize,
        T::PadVal, T::Compact>>
PTO_INTERNAL View& in_pairs(T& tile, View&& view = View())
{
    return placed_over(view, tile, tile.GetValidRow() * Down, tile.GetValidCol() * Across);
}

// A matrix of scales in global memory, with the five axes of its layout.
template <Layout Order, typename T, typename Matrix>
PTO_INTERNAL auto global_scales(T&, Matrix& matrix)
{
    using E = typename T::DType;
    const int64_t rows = matrix.GetShape(3), cols = matrix.GetShape(4), pitch = matrix.GetStride(3);
    if constexpr (T::Rows == 1) {
        return GlobalTensor<E, Shape<1, 1, 1, 1, DYNAMIC>, Stride<1, 1, 1, DYNAMIC, 1>, Layout::ND>(
            matrix.data(), {cols}, {pitch});
    } else if constexpr (Order == Layout::MX_A_ZZ || Order == Layout::MX_B_NN) {
        return GlobalTensor<E, Shape<1, DYNAMIC, DYNAMIC, 16, 2>, Stride<1, DYNAMIC, 32, 2, 1>, Order>(
            matrix.data(), {rows, cols / 32}, {pitch});
    } else {
        return GlobalTensor<E, Shape<1, 1, DYNAMIC, DYNAMIC, 2>, Stride<1, 1, DYNAMIC, 2, 1>, Order>(
            matrix.data(), {rows, cols / 2}, {pitch});
    }
}

template <typename E>
constexpr int channels_in_block = 32 / sizeof(E);

template <typename E, int Size>
using FeatureMap = ConvTile<
    TileType::Mat, E, Size, Layout::NC1HWC0, ConvTileShape<DYNAMIC, DYNAMIC, DYNAMIC, DYNAMIC, channels_in_block<E>>>;

// A Mat tile as images of `planes` × `height` × `width` pixels.
template <typename T>
PTO_INTERNAL auto feature_map(T& tile, int64_t planes, int64_t height, int64_t width)
{
    using E = typename T::DType;
    const int64_t size = planes * height * width * channels_in_block<E>;
    const int64_t images = max_of(valid_rows(tile) * valid_cols(tile) / max_of(size, int64_t{1}), int64_t{1});
    FeatureMap<E, T::Numel> map(images, planes, height, width);
    TASSIGN(map, reinterpret_cast<uintptr_t>(tile.data()));
    return map;
}

// Loading the first of these from the second puts a matrix's rows into a tile, one straight after another.

template <typename T, typename Matrix>
PTO_INTERNAL auto room_for_planes(T& tile, Matrix& matrix)
{
    return feature_map(tile, matrix.GetShape(3), 1, matrix.GetShape(4) / channels_in_block<typename T::DType>);
}

template <typename E>
PTO_INTERNAL auto global_planes(GlobalRows<E>& matrix)
{
    constexpr int c0 = channels_in_block<E>;
    const int64_t planes = matrix.GetShape(3), length = matrix.GetShape(4), pitch = matrix.GetStride(3);
    return GlobalTensor<E, Shape<1, DYNAMIC, 1, DYNAMIC, c0>, Stride<1, DYNAMIC, DYNAMIC, c0, 1>, Layout::NC1HWC0>(
        matrix.data(), {planes, length / c0}, {pitch, length});
}

}  // namespace ptokit

#endif
