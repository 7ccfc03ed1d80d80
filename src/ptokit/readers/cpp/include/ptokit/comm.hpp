// The instructions between devices.

#pragma once

#include <ptokit/calls.hpp>

namespace ptokit_check {

// Sends the instruction's mode or number, and then its views and tiles. Events among the arguments are awaited.
template <typename... Arguments>
pto::RecordEvent between_devices(Errand errand, Word number, Arguments&&... arguments)
{
    Call call(errand);
    call.add(number);
    (call.add(arguments), ...);
    return call.issue(BETWEEN_DEVICES);
}

inline Word answer_from_devices()
{
    Word word;
    receive(&word, sizeof word);
    return word;
}

}  // namespace ptokit_check

namespace pto::comm {

using pto::DmaEngine;
using pto::NotifyOp;
using pto::ReduceOp;
using pto::WaitCmp;
enum class CollEngine { AIV, CCU };

namespace sdma {
constexpr uint32_t UB_ALIGN_SIZE = 256;
struct SdmaBaseConfig {
    uint64_t block_bytes, comm_block_offset;
    uint32_t queue_num;
};
}  // namespace sdma

using Signal = GlobalTensor<int32_t, Shape<1, 1, 1, 1, 1>, Stride<1, 1, 1, 1, 1>, Layout::ND>;

template <int Rows, int Cols>
struct Signal2D {
    GlobalTensor<int32_t, Shape<1, 1, 1, Rows, Cols>, Stride<1, 1, 1, DYNAMIC, 1>, Layout::ND> elements;
    Signal2D(int32_t* first, int stride = Cols) : elements(first, {}, {stride}) {}
};

template <typename T>
T& ptokit_elements(T& signal) { return signal; }

template <int Rows, int Cols>
auto& ptokit_elements(Signal2D<Rows, Cols>& signal) { return signal.elements; }

template <typename View>
struct ParallelGroup {
    View* tensors = nullptr;
    int nranks = 0, rootIdx = -1;

    ParallelGroup() = default;
    ParallelGroup(View* members, int count, int root) : tensors(members), nranks(count), rootIdx(root) {}
    static ParallelGroup Create(View* members, int count, int root) { return {members, count, root}; }
    int GetRootIdx() const { return rootIdx; }
    int GetSize() const { return nranks; }
    bool empty() const { return !nranks; }
    View& operator[](int rank) const { return tensors[rank]; }
};

struct AsyncSession {
    bool valid = false;
    ptokit_check::Word number = -1;
};

struct AsyncEvent {
    uint64_t handle = 0;
    DmaEngine engine = DmaEngine::SDMA;

    AsyncEvent() = default;
    AsyncEvent(uint64_t number, DmaEngine carrier) : handle(number), engine(carrier) {}
    bool valid() const { return handle; }
    bool Wait(const AsyncSession& session) const { return ask(ptokit_check::ERRAND_Wait, session); }
    bool Test(const AsyncSession& session) const { return ask(ptokit_check::ERRAND_Test, session); }

private:
    bool ask(ptokit_check::Errand errand, const AsyncSession& session) const
    {
        ptokit_check::between_devices(errand, session.number, handle);
        return ptokit_check::answer_from_devices();
    }
};

template <DmaEngine = DmaEngine::SDMA, typename Scratch>
bool BuildAsyncSession(
    Scratch& scratch, uint8_t* workspace, AsyncSession& session, uint32_t = 0, sdma::SdmaBaseConfig = {}, uint32_t = 0)
{
    if (workspace) {
        ptokit_check::between_devices(ptokit_check::ERRAND_BuildAsyncSession, 0, scratch);
        session.number = ptokit_check::answer_from_devices();
    }
    return session.valid = workspace;
}

// A trailing AtomicType takes the place of the template's.
template <AtomicType atomic = AtomicType::AtomicNone, typename... Arguments>
RecordEvent TPUT(Arguments&&... arguments)
{
    return ptokit_check::between_devices(ptokit_check::ERRAND_TPUT, ptokit_check::Word(atomic), arguments...);
}

template <typename... Arguments>
RecordEvent TGET(Arguments&&... arguments)
{
    return ptokit_check::between_devices(ptokit_check::ERRAND_TGET, 0, arguments...);
}

#define PTOKIT_ASYNCHRONOUS(name)                                                                     \
    template <DmaEngine engine = DmaEngine::SDMA, typename Dst, typename Src, typename... Others>     \
    AsyncEvent name(Dst& dst, Src& src, const AsyncSession& session, Others&&... others)              \
    {                                                                                                 \
        ptokit_check::between_devices(ptokit_check::ERRAND_##name, session.number, dst, src, engine, others...); \
        return {uint64_t(ptokit_check::answer_from_devices()), engine};                               \
    }

// The members go ahead one by one, since a call has room for only a few views.
#define PTOKIT_COLLECTIVE(name)                                                                       \
    template <CollEngine engine = CollEngine::AIV, typename View, typename... Arguments>              \
    RecordEvent name(ParallelGroup<View>& group, Arguments&&... arguments)                            \
    {                                                                                                 \
        if (engine == CollEngine::CCU) {                                                              \
            ptokit_check::stop(ptokit_check::REFUSE, "a collective on the CCU engine");               \
        }                                                                                             \
        for (int rank = 0; rank < group.nranks; ++rank) {                                             \
            ptokit_check::between_devices(ptokit_check::ERRAND_Member, rank, group[rank]);            \
        }                                                                                             \
        return ptokit_check::between_devices(ptokit_check::ERRAND_##name, group.rootIdx, arguments...); \
    }

PTOKIT_ASYNCHRONOUS(TPUT_ASYNC)
PTOKIT_ASYNCHRONOUS(TGET_ASYNC)
PTOKIT_COLLECTIVE(TBROADCAST)
PTOKIT_COLLECTIVE(TGATHER)
PTOKIT_COLLECTIVE(TSCATTER)
PTOKIT_COLLECTIVE(TREDUCE)
#undef PTOKIT_ASYNCHRONOUS
#undef PTOKIT_COLLECTIVE

template <typename View, typename... Events>
void TNOTIFY(View& signal, int32_t value, NotifyOp op, Events&... events)
{
    ptokit_check::between_devices(ptokit_check::ERRAND_TNOTIFY, value, ptokit_elements(signal), op, events...);
}

template <typename View, typename... Events>
void TWAIT(View& signal, int32_t value, WaitCmp cmp, Events&... events)
{
    ptokit_check::between_devices(ptokit_check::ERRAND_TWAIT, value, ptokit_elements(signal), cmp, events...);
    ptokit_check::answer_from_devices();
}

template <typename View, typename... Events>
bool TTEST(View& signal, int32_t value, WaitCmp cmp, Events&... events)
{
    ptokit_check::between_devices(ptokit_check::ERRAND_TTEST, value, ptokit_elements(signal), cmp, events...);
    return ptokit_check::answer_from_devices();
}

}  // namespace pto::comm
