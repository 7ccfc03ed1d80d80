// Arithmetic with ptokit's meaning. Integers wrap. Floats use the intrinsics that are never contracted into an FMA.

#pragma nv_diag_suppress 177, 550  // Generated code may declare what it does not use.

#define PTO_INLINE __device__ __forceinline__
#define PTO_EACH(e, count) _Pragma("unroll") for (int e = 0; e < (count); ++e)

namespace pto {

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

template <int BYTES> struct Unsigned;
template <> struct Unsigned<1> { typedef u8 Exact; typedef u32 Word; };
template <> struct Unsigned<2> { typedef u16 Exact; typedef u32 Word; };
template <> struct Unsigned<4> { typedef u32 Exact; typedef u32 Word; };
template <> struct Unsigned<8> { typedef u64 Exact; typedef u64 Word; };
template <class T> using Bits = typename Unsigned<sizeof(T)>::Exact;
// Wide enough that C++ does not promote it to a signed int, whose overflow is undefined.
template <class T> using Word = typename Unsigned<sizeof(T)>::Word;

template <class To, class From> PTO_INLINE To bitcast(From value) {
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}
template <class T> PTO_INLINE Word<T> to_word(T value) { return bitcast<Bits<T>>(value); }
template <class T> PTO_INLINE T from_word(u64 word) { return bitcast<T>(Bits<T>(word)); }
template <class T> PTO_INLINE Bits<T> sign_bit() { return Bits<T>(Word<T>(1) << (8 * sizeof(T) - 1)); }
template <class T> PTO_INLINE bool is_signed() { return T(-1) < T(1); }
template <class T> PTO_INLINE T greatest() { return T(is_signed<T>() ? sign_bit<T>() - 1 : ~Word<T>(0)); }

template <class T> PTO_INLINE T op_add(T a, T b) { return T(Word<T>(a) + Word<T>(b)); }
template <class T> PTO_INLINE T op_sub(T a, T b) { return T(Word<T>(a) - Word<T>(b)); }
template <class T> PTO_INLINE T op_mul(T a, T b) { return T(Word<T>(a) * Word<T>(b)); }
template <class T> PTO_INLINE T op_neg(T a) { return op_sub(T(0), a); }
template <class T> PTO_INLINE T op_abs(T a) { return a > T(0) || !is_signed<T>() ? a : op_neg(a); }
template <class T> PTO_INLINE T op_min(T a, T b) { return a < b ? a : b; }
template <class T> PTO_INLINE T op_max(T a, T b) { return a > b ? a : b; }
template <class T> PTO_INLINE T op_not(T a) { return T(~a); }
PTO_INLINE bool op_not(bool a) { return !a; }
template <class T> PTO_INLINE T op_shl(T a, T b) { return T(Word<T>(a) << (b & (8 * sizeof(T) - 1))); }
template <class T> PTO_INLINE T op_shr(T a, T b) { return T(a >> (b & (8 * sizeof(T) - 1))); }
template <class T> PTO_INLINE T op_clz(T a) { return T(__clzll(i64(to_word(a))) - (64 - 8 * int(sizeof(T)))); }

// Positions outside a loop's region compute too, on zeros, so division is defined for every operand.
template <class T> PTO_INLINE bool is_minus_one(T a) { return is_signed<T>() && a == T(-1); }
template <class T> PTO_INLINE T op_div(T a, T b) { return b == 0 ? T(0) : is_minus_one(b) ? op_neg(a) : T(a / b); }
template <class T> PTO_INLINE T op_rem(T a, T b) { return b == 0 || is_minus_one(b) ? T(0) : T(a % b); }
PTO_INLINE bool rounds_up(i64 a, i64 b) { return op_rem(a, b) != 0 && (a ^ b) < 0; }
PTO_INLINE i64 op_floordiv(i64 a, i64 b) { return op_div(a, b) - rounds_up(a, b); }
PTO_INLINE i64 op_mod(i64 a, i64 b) { return op_rem(a, b) + (rounds_up(a, b) ? b : 0); }
PTO_INLINE u64 op_floordiv(u64 a, u64 b) { return op_div(a, b); }
PTO_INLINE u64 op_mod(u64 a, u64 b) { return op_rem(a, b); }

// The sign is changed in the bits, since the hardware's neg and abs need not keep a NaN's payload.
#define PTO_FLOAT_OPERATIONS(T, add, sub, mul, div, rem, sqrt, fma, floor, ceil, trunc, rint) \
  PTO_INLINE T op_add(T a, T b) { return add(a, b); }                                         \
  PTO_INLINE T op_sub(T a, T b) { return sub(a, b); }                                         \
  PTO_INLINE T op_mul(T a, T b) { return mul(a, b); }                                         \
  PTO_INLINE T op_div(T a, T b) { return div(a, b); }                                         \
  PTO_INLINE T op_rem(T a, T b) { return rem(a, b); }                                         \
  PTO_INLINE T op_sqrt(T a) { return sqrt(a); }                                               \
  PTO_INLINE T op_fma(T a, T b, T c) { return fma(a, b, c); }                                 \
  PTO_INLINE T op_floor(T a) { return floor(a); }                                             \
  PTO_INLINE T op_ceil(T a) { return ceil(a); }                                               \
  PTO_INLINE T op_trunc(T a) { return trunc(a); }                                             \
  PTO_INLINE T op_rint(T a) { return rint(a); }                                               \
  PTO_INLINE T op_neg(T a) { return from_word<T>(to_word(a) ^ sign_bit<T>()); }               \
  PTO_INLINE T op_abs(T a) { return from_word<T>(to_word(a) & ~sign_bit<T>()); }
PTO_FLOAT_OPERATIONS(f32, __fadd_rn, __fsub_rn, __fmul_rn, __fdiv_rn, fmodf, __fsqrt_rn, __fmaf_rn,
                     floorf, ceilf, truncf, rintf)
PTO_FLOAT_OPERATIONS(f64, __dadd_rn, __dsub_rn, __dmul_rn, __ddiv_rn, fmod, __dsqrt_rn, __fma_rn,
                     floor, ceil, trunc, rint)

#ifdef __CUDACC__
PTO_INLINE f32 widen_half(u16 bits) {
  f32 value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
#endif

struct Add { template <class T> PTO_INLINE T operator()(T a, T b) const { return op_add(a, b); } };
struct Min { template <class T> PTO_INLINE T operator()(T a, T b) const { return op_min(a, b); } };
struct Max { template <class T> PTO_INLINE T operator()(T a, T b) const { return op_max(a, b); } };

// Float to integer: toward zero, saturating, and NaN to 0.
template <class T, class Float> PTO_INLINE T saturate(Float value) {
  const Float half = Float(sign_bit<T>()), past = is_signed<T>() ? half : half + half;
  if (value >= past) return greatest<T>();
  if (value <= (is_signed<T>() ? -half : Float(0))) return T(~greatest<T>());
  return value == value ? T(value) : T(0);
}

// Python's range, without the overflow that the index after the last one could have.
struct Range {
  i64 at, stop, step;
  bool more;
  PTO_INLINE Range(i64 start, i64 stop, i64 step)
      : at(start), stop(stop), step(step), more(step > 0 ? start < stop : start > stop) {}
  PTO_INLINE void advance() {
    more = step > 0 ? u64(stop) - u64(at) > u64(step) : u64(at) - u64(stop) > u64(op_neg(step));
    at = op_add(at, step);
  }
};

}  // namespace pto
