// What the chips' compiler knows without any header: its keywords, and the intrinsics that the simulator models.
// Every other intrinsic is left undeclared, so that a kernel which uses one is refused.

#pragma once

#include <ptokit/numbers.hpp>

// The reader finds the kernels in the preprocessed text by this mark.
#define __global__ __attribute__((unused, noinline, ptokit_kernel))
#define __aicore__
#define __host__
#define __gm__
#define __ubuf__
#define __cbuf__
#define __ca__
#define __cb__
#define __cc__
#define __fbuf__
#define __biasbuf__
#define __tf__
#define __in__
#define __out__
#define __inout__
#define __forceinline__ inline
#define __cce_get_tile_ptr(pointer) (pointer)

enum event_t : int { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };
enum cache_line_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum dcci_dst_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };
enum mem_dsb_t { DSB_ALL, DSB_DDR, DSB_UB, DSB_SEQ };

inline int64_t get_block_idx() { return ptokit_check::core.block; }
inline int64_t get_block_num() { return ptokit_check::core.blocks; }
inline int64_t get_subblockdim() { return ptokit_check::core.subblocks; }

inline int64_t get_subblockid()
{
    ptokit_check::ptokit_uses_subblock();
    return ptokit_check::core.subblock;
}

// The built-in variables. They are not macros, since kernels often give local variables these names.
inline const int64_t& block_idx = ptokit_check::core.block;
inline const int64_t& block_num = ptokit_check::core.blocks;

inline void set_flag(pipe_t source, pipe_t target, int64_t id)
{
    ptokit_check::tell(ptokit_check::SET_FLAG, source, target, id);
}

inline void wait_flag(pipe_t source, pipe_t target, int64_t id)
{
    ptokit_check::tell(ptokit_check::WAIT_FLAG, source, target, id);
}

inline void pipe_barrier(pipe_t pipe) { ptokit_check::tell(ptokit_check::BARRIER, pipe); }

// Flags between cores: A2/A3's pair, and A5's.

inline void ffts_cross_core_sync(pipe_t pipe, uint64_t mode_and_id)
{
    ptokit_check::ptokit_uses_core_flags();
    ptokit_check::tell(ptokit_check::SET_CROSS_CORE, pipe, mode_and_id >> 8 & 15, mode_and_id >> 4 & 3);
}

inline void wait_flag_dev(pipe_t pipe, int64_t id)
{
    ptokit_check::ptokit_uses_core_flags();
    ptokit_check::tell(ptokit_check::WAIT_CROSS_CORE, pipe, id);
}

inline void wait_flag_dev(int64_t id) { wait_flag_dev(PIPE_S, id); }

inline void set_intra_block(pipe_t pipe, int64_t id)
{
    ptokit_check::ptokit_uses_core_flags();
    ptokit_check::tell(ptokit_check::SET_IN_GROUP, pipe, id);
}

inline void wait_intra_block(pipe_t pipe, int64_t id)
{
    ptokit_check::ptokit_uses_core_flags();
    ptokit_check::tell(ptokit_check::WAIT_IN_GROUP, pipe, id);
}

// These put a core in the modes that the simulator always has. Another mode would change later instructions unseen.

inline void set_ffts_base_addr(uint64_t) {}
inline void set_atomic_none() {}
inline void set_mask_norm() {}

inline void set_vector_mask(uint64_t high, uint64_t low)
{
    if (~(high & low)) {
        ptokit_check::stop(ptokit_check::REFUSE, "set_vector_mask with less than the whole mask");
    }
}

inline void set_loop_size_outtoub(uint64_t counts)
{
    if (counts != (1 << 21 | 1)) {
        ptokit_check::stop(ptokit_check::REFUSE, "a loop size register with more than one round");
    }
}

inline void set_loop_size_outtol1(uint64_t counts) { set_loop_size_outtoub(counts); }
inline void set_loop_size_ubtoout(uint64_t counts) { set_loop_size_outtoub(counts); }

// The simulator's scalar unit has no cache to clean.
inline void dcci(const volatile void*, uint64_t, uint64_t = 0) {}
inline void dsb(uint64_t) {}

// The simulator works out times only afterwards, so this clock just counts its own readings.
inline int64_t get_sys_cnt()
{
    static int64_t readings;
    return ++readings;
}

[[noreturn]] inline void trap() { ptokit_check::stop(ptokit_check::ASSERTION, "trap() was called"); }

namespace cce {
void printf(const char* format, ...);
}

// A kernel's own functions of these names, and the standard library's, are better matches than these templates.

template <typename A, typename B>
constexpr std::common_type_t<A, B> min(A a, B b) { return b < a ? b : a; }

template <typename A, typename B>
constexpr std::common_type_t<A, B> max(A a, B b) { return a < b ? b : a; }

template <typename T, typename... None, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
constexpr T abs(T value, None...) { return value > 0 ? value : 0 - value; }

template <typename T, typename... None, std::enable_if_t<std::is_floating_point_v<T>, int> = 0>
T sqrt(T value, None...) { return __builtin_sqrt(value); }
