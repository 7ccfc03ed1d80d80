// Event objects and barriers, in terms of flags.

#pragma once

#include <ptokit/tensors.hpp>

namespace ptokit_check {

struct AnyEvent {};

// Each pair of pipes hands out its eight ids in rotation.
inline event_t next_id(pipe_t source, pipe_t target)
{
    static uint8_t handed_out[PIPE_FIX + 1][PIPE_FIX + 1];
    return event_t(handed_out[source][target]++ % 8);
}

}  // namespace ptokit_check

namespace pto {

template <Op Producer, Op Consumer, bool AutoToken = true, event_t Id = EVENT_ID0>
struct Event : ptokit_check::AnyEvent {
    static constexpr pipe_t srcPipe = ptokit_pipe_of[int(Producer)], dstPipe = ptokit_pipe_of[int(Consumer)];
    static constexpr bool IsCrossCore =
        (Producer == Op::TMOV_A2V && dstPipe == PIPE_V) ||
        ((Producer == Op::TMOV_V2M || Producer == Op::TEXTRACT_V2M) && dstPipe == PIPE_MTE1);
    const event_t token = AutoToken ? ptokit_check::next_id(srcPipe, dstPipe) : Id;

    Event() {}
    Event(RecordEvent) { Record(); }
    Event& operator=(RecordEvent) { return Record(); }
    Event& InitAddr(uint64_t) { return *this; }

    template <int CoreFlag = -1>
    Event& Init() { return Record<CoreFlag>(); }

    template <int CoreFlag = -1>
    Event& Record()
    {
        if constexpr (IsCrossCore) {
            static_assert(CoreFlag >= 0, "an event between cores needs an id: write Record<id>()");
            ffts_cross_core_sync(srcPipe, 0x21 | CoreFlag << 8);
        } else if (srcPipe != dstPipe) {
            set_flag(srcPipe, dstPipe, token);
        }
        return *this;
    }

    template <int CoreFlag = -1>
    Event& Wait()
    {
        if constexpr (IsCrossCore) {
            static_assert(CoreFlag >= 0, "an event between cores needs an id: write Wait<id>()");
            wait_flag_dev(dstPipe, CoreFlag);
        } else if (srcPipe != dstPipe) {
            wait_flag(srcPipe, dstPipe, token);
        } else {
            pipe_barrier(srcPipe);
        }
        return *this;
    }
};

template <typename... Events>
void WaitAllEvents(Events&... events) { (events.Wait(), ...); }

template <typename... Events>
void TSYNC(Events&... events) { WaitAllEvents(events...); }

template <Op Kind>
void TSYNC() { pipe_barrier(ptokit_pipe_of[int(Kind)]); }

template <pipe_t Source, pipe_t Target>
void PtoSetWaitFlag(event_t set = EVENT_ID0, event_t awaited = EVENT_ID0)
{
    set_flag(Source, Target, set);
    wait_flag(Source, Target, awaited);
}

template <SyncCoreType Cores = SyncCoreType::AIVOnly>
void SYNCALL()
{
    if constexpr (Cores == SyncCoreType::Mix) {
        ptokit_check::ptokit_uses_core_flags();
    }
    ptokit_check::tell(ptokit_check::SYNC_ALL, Cores, 0, 0);
}

template <SyncAllMode Mode, SyncCoreType Cores = SyncCoreType::AIVOnly, typename Counter>
void SYNCALL(Counter& counter, int32_t count = 0)
{
    if constexpr (Cores == SyncCoreType::Mix) {
        ptokit_check::ptokit_uses_core_flags();
    }
    ptokit_check::tell(ptokit_check::SYNC_ALL, Cores, Mode == SyncAllMode::Soft ? counter.view.pointer : 0, count);
}

}  // namespace pto
