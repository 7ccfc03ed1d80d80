// What a kernel on several devices needs: its peers' memory, and short ways to call pto::comm.

#pragma once

#include "ptokit-kernel.hpp"

#if defined(__CPU_SIM) || defined(__CCE_AICORE__)

namespace ptokit {

// A tensor on another device. `peers` has its address on each.
template <typename T>
PTO_INTERNAL __gm__ T* on_device(__gm__ T*, __gm__ uint64_t* peers, int64_t device)
{
    return reinterpret_cast<__gm__ T*>(peers[device]);
}

// A second name for a staging tile, no larger than what passes through it.
template <typename T>
PTO_INTERNAL T& chunk_for(T& tile, int64_t rows, int64_t cols, T&& view = T())
{
    return placed_over(view, tile, min_of(valid_rows(tile), max_of(rows, 1)), min_of(valid_cols(tile), max_of(cols, 1)));
}

// The members of a ParallelGroup, which takes an array.
template <typename View, int Count>
struct GroupViews {
    View each[Count];
};

template <typename View, typename... Others>
PTO_INTERNAL GroupViews<View, 1 + sizeof...(Others)> views_of(View first, Others... others)
{
    return {{first, others...}};
}

// An asynchronous transfer takes only a tensor whose every outer stride is its length.
template <typename T>
PTO_INTERNAL auto one_run(__gm__ T* start, int64_t count)
{
    using Strides = Stride<DYNAMIC, DYNAMIC, DYNAMIC, DYNAMIC, 1>;
    return GlobalTensor<T, Shape<1, 1, 1, 1, DYNAMIC>, Strides, Layout::ND>(start, {count}, {count, count, count, count});
}

// The kernel holds an event as its handle, of which 0 is none.
struct TransferSession {
    comm::AsyncSession state;
    comm::AsyncEvent latest;

    template <typename Scratch, typename T>
    PTO_INTERNAL void open(Scratch& scratch, __gm__ T* workspace)
    {
#ifndef __CPU_SIM  // The library's simulator has no sessions, and copies at once.
        const bool is_built = comm::BuildAsyncSession(scratch, reinterpret_cast<__gm__ uint8_t*>(workspace), state);
        PTOKIT_REQUIRE(is_built, "the session cannot be built; pass the workspace of an SdmaWorkspaceManager");
#endif
    }

    PTO_INTERNAL void finish(uint64_t handle)
    {
        const bool is_over = !handle || comm::AsyncEvent(handle, comm::DmaEngine::SDMA).Wait(state);
        PTOKIT_REQUIRE(is_over, "an asynchronous transfer did not end");
    }

    PTO_INTERNAL bool has_ended(uint64_t handle)
    {
        return !handle || comm::AsyncEvent(handle, comm::DmaEngine::SDMA).Test(state);
    }
};

}  // namespace ptokit

#endif
