// The chips' element types, which a host compiler may lack.

#pragma once

#include <ptokit/channel.hpp>
#include <type_traits>

namespace ptokit_check {

// A 16-bit float. Arithmetic on it is done in float.
template <int FractionBits, int Code>
struct Float16 {
    static constexpr int code = Code, bias = (1 << (14 - FractionBits)) - 1;
    static constexpr uint16_t infinity = 0x7fff >> FractionBits << FractionBits;
    uint16_t bits;

    Float16() = default;

    template <typename T, std::enable_if_t<std::is_convertible_v<T, double>, int> = 0>
    constexpr Float16(T value) : bits(nearest(__builtin_bit_cast(uint64_t, double(value))))
    {}

    constexpr operator float() const
    {
        if (FractionBits == 7) {
            return __builtin_bit_cast(float, uint32_t{bits} << 16);
        }
        const uint32_t magnitude = bits & 0x7fff, sign = uint32_t{bits} >> 15 << 31;
        if (magnitude >= infinity) {
            return __builtin_bit_cast(float, sign | 0x7f800000 | magnitude << 13);
        }
        return __builtin_bit_cast(float, sign | magnitude << 13) * 0x1p112f;
    }

    constexpr Float16& operator+=(float other) { return *this = float(*this) + other; }
    constexpr Float16& operator-=(float other) { return *this = float(*this) - other; }
    constexpr Float16& operator*=(float other) { return *this = float(*this) * other; }
    constexpr Float16& operator/=(float other) { return *this = float(*this) / other; }

private:
    // Rounds a double, given as its bits, to nearest even.
    static constexpr uint16_t nearest(uint64_t wide)
    {
        const uint16_t sign = wide >> 63 << 15;
        const uint64_t fraction = wide & ((uint64_t{1} << 52) - 1);
        const int exponent = int(wide >> 52 & 0x7ff) - 1023 + bias;
        if (exponent > 2 * bias) {
            const bool is_nan = (wide >> 52 & 0x7ff) == 0x7ff && fraction;
            return sign | infinity | (is_nan ? fraction >> (52 - FractionBits) | 1 << (FractionBits - 1) : 0);
        }
        const int dropped = 52 - FractionBits + (exponent < 1 ? 1 - exponent : 0);
        if (dropped > 54) {
            return sign;
        }
        const uint64_t whole = fraction | uint64_t{1} << 52;
        const uint64_t rounded = (whole + (uint64_t{1} << (dropped - 1)) - 1 + (whole >> dropped & 1)) >> dropped;
        return sign | (rounded + (exponent < 1 ? 0 : (exponent - 1) << FractionBits));
    }
};

// An element that scalar code can only copy.
template <int Code>
struct Opaque {
    static constexpr int code = Code;
    uint8_t bits;
};

// The number by which the simulator knows a type, or 0 if it is not an element type.
template <typename T, typename = void>
inline constexpr int code_of_class = 0;

template <typename T>
inline constexpr int code_of_class<T, std::void_t<decltype(T::code), decltype(T::bits)>> = T::code;

template <typename T>
constexpr int code_of()
{
    if constexpr (std::is_enum_v<T>) {
        return code_of<std::underlying_type_t<T>>();
    } else if constexpr (std::is_arithmetic_v<T>) {
        const bool is_bool = std::is_same_v<std::remove_cv_t<T>, bool>;
        return (is_bool ? 'b' : std::is_floating_point_v<T> ? 'f' : std::is_signed_v<T> ? 'i' : 'u') << 8 | sizeof(T);
    } else {
        return code_of_class<T>;
    }
}

}  // namespace ptokit_check

#include <ptokit/generated-types.hpp>

using float16_t = half;
using float32_t = float;
