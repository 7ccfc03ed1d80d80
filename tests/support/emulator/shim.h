// The part of CUDA C++ that generated kernels use, for a host compiler. Each GPU thread is a fiber.

#pragma once

extern "C" int printf(const char*, ...);

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes)
#define __shared__ __thread
#define arena (*shared_memory)  // Turns the kernel's declaration into one of a pointer to its block's memory.

namespace shim {

typedef unsigned long long Word;
struct Index { unsigned x; };
enum Scope { WARP, BLOCK };

// Waits for the warp or block, all of which must have come from the same `line`, and returns what each one gave.
// ThreadSanitizer sees an ordering only if `orders_memory`: on a GPU, shuffles and votes order nothing.
const Word* meet(Scope scope, int line, Word given, bool orders_memory);
// The whole warp must give the same word here. That is checked at its next meeting, which saves a switch of fibers.
void agree(Word given);
void fence();
void pause();
[[noreturn]] void trap();
void run_kernel(const Word* words);

}  // namespace shim

extern __thread shim::Index threadIdx, blockIdx;
extern shim::Index blockDim, gridDim;

namespace shim {

inline unsigned lanes_giving(const Word* given, Word wanted) {
  unsigned lanes = 0;
  for (int lane = 0; lane < 32; ++lane) lanes |= unsigned(given[lane] == wanted) << lane;
  return lanes;
}

inline const Word* in_warp(unsigned mask, int line, Word given) {
  if (mask != 0xffffffffu) trap();
  return meet(WARP, line, given, false);
}

inline unsigned match_any(unsigned mask, int line, Word given) { return lanes_giving(in_warp(mask, line, given), given); }

template <class T, class Combine> T folded(const Word* given, T, Combine combine) {
  T total = T(given[0]);
  for (int lane = 1; lane < 32; ++lane) total = combine(total, T(given[lane]));
  return total;
}

inline unsigned picked_bytes(unsigned low, unsigned high, unsigned picks) {
  unsigned result = 0;
  for (int at = 0; at < 4; ++at) result |= unsigned((Word(high) << 32 | low) >> 8 * (picks >> 4 * at & 7) & 255) << 8 * at;
  return result;
}

inline bool any_in_block(int line, bool given) {
  const Word* all = meet(BLOCK, line, given, true);
  for (unsigned thread = 0; thread < blockDim.x; ++thread) given |= all[thread];
  return given;
}

template <class T> T compare_and_swap(T* word, T expected, T desired) {
  __atomic_compare_exchange_n(word, &expected, desired, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}

template <class T> T as(Word word) {
  static_assert(sizeof(T) == sizeof word, "the launcher packs every parameter into eight bytes");
  T value;
  __builtin_memcpy(&value, &word, sizeof value);
  return value;
}

template <int... AT> struct Places {};
template <class... Parameters, int... AT> void call(void (*kernel)(Parameters...), const Word* words, Places<AT...>) {
  kernel(as<Parameters>(words[AT])...);
}
template <class... Parameters> void call(void (*kernel)(Parameters...), const Word* words) {
  call(kernel, words, Places<__integer_pack(int(sizeof...(Parameters)))...>{});
}

}  // namespace shim

#define __syncthreads() void(shim::meet(shim::BLOCK, __LINE__, 0, true))
#define __syncthreads_or(given) shim::any_in_block(__LINE__, given)
#define __syncwarp() void(shim::meet(shim::WARP, __LINE__, 0, true))
#define __shfl_sync(mask, given, lane) shim::in_warp(mask, __LINE__, given)[lane]
#define __shfl_xor_sync(mask, given, bits) __shfl_sync(mask, given, (threadIdx.x ^ (bits)) % 32)
#define __shfl_up_sync(mask, given, by) __shfl_sync(mask, given, threadIdx.x % 32 - (threadIdx.x % 32 >= (by)) * (by))
#define __reduce_add_sync(mask, given) shim::folded(shim::in_warp(mask, __LINE__, given), given, Add())
#define __reduce_min_sync(mask, given) shim::folded(shim::in_warp(mask, __LINE__, given), given, Min())
#define __reduce_max_sync(mask, given) shim::folded(shim::in_warp(mask, __LINE__, given), given, Max())
#define __ballot_sync(mask, given) shim::lanes_giving(shim::in_warp(mask, __LINE__, bool(given)), 1)
#define __any_sync(mask, given) (__ballot_sync(mask, given) != 0)
#define __match_any_sync(mask, given) shim::match_any(mask, __LINE__, given)
#define __threadfence shim::fence
#define __nanosleep(nanoseconds) shim::pause()
#define __trap shim::trap

#define atomicCAS shim::compare_and_swap
#define atomicAdd(word, value) __atomic_fetch_add(word, value, __ATOMIC_RELAXED)
#define atomicOr(word, value) __atomic_fetch_or(word, value, __ATOMIC_RELAXED)

#define memcpy __builtin_memcpy
#define __popc __builtin_popcount
#define __ffs __builtin_ffs
#define __byte_perm shim::picked_bytes
#define __clzll(value) ((value) ? __builtin_clzll(value) : 64)
#define __fadd_rn(a, b) ((a) + (b))
#define __fsub_rn(a, b) ((a) - (b))
#define __fmul_rn(a, b) ((a) * (b))
#define __fdiv_rn(a, b) ((a) / (b))
#define __dadd_rn __fadd_rn
#define __dsub_rn __fsub_rn
#define __dmul_rn __fmul_rn
#define __ddiv_rn __fdiv_rn
#define __fsqrt_rn __builtin_sqrtf
#define __dsqrt_rn __builtin_sqrt
#define __fmaf_rn __builtin_fmaf
#define __fma_rn __builtin_fma

template <class T> T uniform(T value) {
  shim::Word word = 0;
  __builtin_memcpy(&word, &value, sizeof value);
  shim::agree(word);
  return value;
}

inline float widen_half(unsigned short bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float finite = exponent ? float(1024 + fraction) * float(1 << (exponent - 1)) : float(fraction);
  const float magnitude = exponent < 31 ? finite / (1 << 24) : fraction ? __builtin_nanf("") : __builtin_inff();
  return bits >> 15 ? -magnitude : magnitude;
}

extern "C" {
float fmodf(float, float), floorf(float), ceilf(float), truncf(float), rintf(float);
double fmod(double, double), floor(double), ceil(double), trunc(double), rint(double);
}
