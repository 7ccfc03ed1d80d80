// What a kernel needs that runs on groups of one cube core and two vector cores.

#pragma once

#include "ptokit-kernel.hpp"

#ifdef __CPU_SIM
#include "ptokit-group-cpu-sim.hpp"
#else
#define PTOKIT_LAUNCH_GROUPS PTOKIT_LAUNCH
// The compiler reads the source once for each kind of core.
#if defined(__DAV_CUBE__)
#define PTOKIT_HALF(cube, vector) cube
#elif defined(__DAV_VEC__)
#define PTOKIT_HALF(cube, vector) vector
#else
#define PTOKIT_HALF(cube, vector) ptokit::no_half
#endif
#endif

namespace ptokit {

template <typename... Arguments>
PTO_INTERNAL void no_half(Arguments...) {}

#if defined(__CPU_SIM) || defined(__CCE_AICORE__)

PTO_INTERNAL int64_t subcore_id() { return get_subblockid(); }

// A matrix in one slot of a ring. The library finds a vector core's half from its shape.
template <typename T, int Rows, int Cols, int Pitch = Cols>
using Entry = GlobalTensor<T, Shape<1, 1, 1, Rows, Cols>, Stride<1, 1, 1, Pitch, 1>>;

#if !defined(__CPU_SIM) && !defined(PTO_NPU_ARCH_A5)

template <uint8_t Flag, uint8_t Dir, uint32_t SlotSize, uint32_t Slots, uint32_t Local = 2, bool NoSplit = false>
using Fifo = TPipe<Flag, Dir, SlotSize, Slots, Local, NoSplit>;

#elif !defined(__CPU_SIM)

// A5's TPipe, less two faults. Its constructor gives the producer credits for slots that the producer also counts as
// empty, so an entry can be overwritten unread. And it frees a slot in global memory on MTE1, while MTE2 loads from it.
template <uint8_t Flag, uint8_t Dir, uint32_t SlotSize, uint32_t Slots, uint32_t Local = 2, bool NoSplit = false>
struct Fifo {
    using Library = TPipe<Flag, Dir, SlotSize, Slots, Local, NoSplit>;
    using RingFiFo = typename Library::RingFiFo;
    static constexpr bool is_c2v_gm = Library::is_c2v_gm, is_v2c_gm = Library::is_v2c_gm;
    static constexpr bool is_both_gm = Library::is_both_gm;

    struct Consumer : Library::Consumer {
        template <TileSplitAxis Split>
        PTO_INTERNAL void free() const
        {
            if constexpr (is_v2c_gm) {
                Library::Consumer::template setIntraBlockBySplit<PIPE_MTE2, Split>(Flag + 1);
            } else {
                Library::Consumer::template free<Split>();
            }
        }
    };

    PTO_INTERNAL static bool shouldWaitFree(uint32_t entry) { return Library::shouldWaitFree(entry); }
    PTO_INTERNAL static bool shouldNotifyFree(uint32_t entry) { return Library::shouldNotifyFree(entry); }

    PTO_INTERNAL Fifo(__gm__ void* ring, uint32_t c2v_base, uint32_t v2c_base) : fifo(ring, c2v_base, v2c_base) {}

    // Takes the credits that no push has waited for, so that the next kernel finds the flag clear.
    PTO_INTERNAL ~Fifo()
    {
        constexpr uint32_t period = Library::SyncPeriod;
        const uint32_t pushed = prod.tileIndex;
        const uint32_t taken = pushed > Slots ? (pushed - 1) / period - (Slots - 1) / period : 0;
        for (uint32_t credit = taken; credit < pushed / period; ++credit) {
            prod.template allocate<NoSplit ? TILE_NO_SPLIT : TILE_UP_DOWN>();
        }
    }

    RingFiFo fifo;
    typename Library::Producer prod;
    Consumer cons;
};

#endif
#endif

}  // namespace ptokit
