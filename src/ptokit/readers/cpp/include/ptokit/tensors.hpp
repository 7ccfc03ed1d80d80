// Views of global memory: a pointer with five extents and five strides.

#pragma once

#include <ptokit/tiles.hpp>

namespace ptokit_check {

// The fields of ViewWords in operands.py.
struct ViewState {
    Word code, layout, pointer, shape[5], stride[5];
};

// Sets the DYNAMIC ones among five numbers. `given` has either all five, or only those.
inline void fill_dynamic(Word* numbers, const Word* given, int count)
{
    for (int axis = 0, next = 0; axis < 5; ++axis) {
        if (numbers[axis] == pto::DYNAMIC) {
            numbers[axis] = count == 0 ? 1 : given[count == 5 ? axis : next++];
        }
    }
}

constexpr Word times(Word a, Word b) { return a == pto::DYNAMIC || b == pto::DYNAMIC ? pto::DYNAMIC : a * b; }
constexpr Word over(Word a, Word b) { return a == pto::DYNAMIC ? a : a / b; }

struct Five {
    Word at[5];
};

constexpr bool scales_of_b(pto::Layout layout)
{
    return layout == pto::Layout::MX_B_ND || layout == pto::Layout::MX_B_DN || layout == pto::Layout::MX_B_NN;
}

// A matrix's extents, and its strides if it is dense. NZ is made of fractals of 16 rows by 32 bytes.
constexpr Five matrix_shape(pto::Layout layout, Word size, Word rows, Word cols)
{
    if (layout == pto::Layout::NZ) {
        return {1, over(cols, 32 / size), over(rows, 16), 16, 32 / size};
    }
    const Word lines = scales_of_b(layout) ? cols : rows, pairs = over(scales_of_b(layout) ? rows : cols, 2);
    switch (layout) {
        case pto::Layout::MX_A_ND: case pto::Layout::MX_B_DN: return {1, 1, lines, pairs, 2};
        case pto::Layout::MX_A_DN: case pto::Layout::MX_B_ND: return {1, 1, pairs, lines, 2};
        case pto::Layout::MX_A_ZZ: case pto::Layout::MX_B_NN: return {1, over(lines, 16), pairs, 16, 2};
        default: return {1, 1, 1, rows, cols};
    }
}

constexpr Five matrix_strides(pto::Layout layout, Word size, Word rows, Word cols)
{
    const Word all = times(rows, cols);
    if (layout == pto::Layout::NZ) {
        return {all, times(rows, 32 / size), 512 / size, 32 / size, 1};
    }
    const Word lines = scales_of_b(layout) ? cols : rows, groups = scales_of_b(layout) ? rows : cols;
    switch (layout) {
        case pto::Layout::MX_A_ND: case pto::Layout::MX_B_DN: return {all, all, groups, 2, 1};
        case pto::Layout::MX_A_DN: case pto::Layout::MX_B_ND: return {all, all, times(lines, 2), 2, 1};
        case pto::Layout::MX_A_ZZ: case pto::Layout::MX_B_NN: return {all, times(groups, 16), 32, 2, 1};
        case pto::Layout::DN: return {all, all, all, 1, rows};
        default: return {all, all, all, cols, 1};
    }
}

}  // namespace ptokit_check

namespace pto {

namespace GlobalTensorDim {
constexpr int DIM_0 = 0, DIM_1 = 1, DIM_2 = 2, DIM_3 = 3, DIM_4 = 4, TOTAL_DIM = 5;
}

#define PTOKIT_FIVE_NUMBERS(Name, known, numbers, Matrix, of_matrix)                                                  \
    template <int64_t A = DYNAMIC, int64_t B = DYNAMIC, int64_t C = DYNAMIC, int64_t D = DYNAMIC, int64_t E = DYNAMIC> \
    struct Name {                                                                                                     \
        static constexpr int64_t known[5] = {A, B, C, D, E};                                                          \
        int64_t numbers[5] = {A, B, C, D, E};                                                                         \
        template <typename... N, std::enable_if_t<(std::is_convertible_v<N, int64_t> && ...), int> = 0>               \
        Name(N... given)                                                                                              \
        {                                                                                                             \
            constexpr int count = sizeof...(N), open = (A < 0) + (B < 0) + (C < 0) + (D < 0) + (E < 0);               \
            static_assert(count == 0 || count == 5 || count == open, "give five numbers, or the DYNAMIC ones");       \
            const int64_t list[] = {int64_t(given)..., 0};                                                            \
            ptokit_check::fill_dynamic(numbers, list, count);                                                         \
        }                                                                                                             \
    };                                                                                                                \
    template <typename T, int64_t Rows, int64_t Cols, Layout L>                                                       \
    constexpr ptokit_check::Five ptokit_##Matrix = ptokit_check::of_matrix(L, sizeof(T), Rows, Cols);                 \
    template <const ptokit_check::Five& N>                                                                            \
    using ptokit_##Name = Name<N.at[0], N.at[1], N.at[2], N.at[3], N.at[4]>;                                          \
    template <typename T, int64_t Rows = DYNAMIC, int64_t Cols = DYNAMIC, Layout L = Layout::ND>                      \
    struct Matrix : ptokit_##Name<ptokit_##Matrix<T, Rows, Cols, L>> {                                                \
        using Parent = ptokit_##Name<ptokit_##Matrix<T, Rows, Cols, L>>;                                              \
        using Parent::Parent;                                                                                         \
        Matrix() {}                                                                                                   \
        template <typename R, typename C>                                                                             \
        Matrix(R rows, C cols) : Matrix(ptokit_check::of_matrix(L, sizeof(T), rows, cols))                            \
        {}                                                                                                            \
        explicit Matrix(ptokit_check::Five n) : Parent(n.at[0], n.at[1], n.at[2], n.at[3], n.at[4]) {}                \
    };

PTOKIT_FIVE_NUMBERS(Shape, staticShape, shape, TileShape2D, matrix_shape)
PTOKIT_FIVE_NUMBERS(Stride, staticStride, stride, BaseShape2D, matrix_strides)
#undef PTOKIT_FIVE_NUMBERS

template <typename Element, typename Extents, typename Steps, Layout Order = Layout::ND>
struct GlobalTensor {
    using Shape = Extents;
    using Stride = Steps;
    using RawDType = std::remove_cv_t<Element>;
    using DType = RawDType;
    static constexpr Layout layout = Order;
    static constexpr auto& staticShape = Extents::staticShape;
    static constexpr auto& staticStride = Steps::staticStride;

    ptokit_check::ViewState view;

    GlobalTensor(DType* data = nullptr, const Shape& extents = {}, const Stride& steps = {})
    {
        view.code = ptokit_check::code_of<DType>();
        view.layout = int(Order);
        SetAddr(data);
        for (int axis = 0; axis < 5; ++axis) {
            view.shape[axis] = staticShape[axis] == DYNAMIC ? extents.shape[axis] : staticShape[axis];
            view.stride[axis] = staticStride[axis] == DYNAMIC ? steps.stride[axis] : staticStride[axis];
        }
    }

    DType* data() const { return reinterpret_cast<DType*>(view.pointer); }
    void SetAddr(DType* data) { view.pointer = reinterpret_cast<intptr_t>(data); }
    int64_t GetShape(int axis) const { return axis >= 0 && axis < 5 ? view.shape[axis] : -1; }
    int64_t GetStride(int axis) const { return axis >= 0 && axis < 5 ? view.stride[axis] : -1; }

    template <int Axis>
    static constexpr int64_t GetShape() { return staticShape[Axis]; }
    template <int Axis>
    static constexpr int64_t GetStride() { return staticStride[Axis]; }

    template <int... Axes, typename... N>
    void SetShape(N... extents) { ((view.shape[Axes] = extents), ...); }
    template <int... Axes, typename... N>
    void SetStride(N... steps) { ((view.stride[Axes] = steps), ...); }
};

template <typename T, typename = void>
inline constexpr bool is_global_data_v = false;

template <typename T>
inline constexpr bool is_global_data_v<T, std::void_t<decltype(T::layout), decltype(T::view)>> = true;

template <typename T, std::enable_if_t<is_global_data_v<T>, int> = 0>
void TASSIGN(T& tensor, typename T::DType* data) { tensor.SetAddr(data); }

}  // namespace pto
