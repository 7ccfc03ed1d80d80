// FIFOs between a cube core and its vector cores.

#pragma once

#include <ptokit/calls.hpp>

namespace pto {

enum TileSplitAxis : uint8_t { TILE_NO_SPLIT, TILE_UP_DOWN, TILE_LEFT_RIGHT, TILE_UP_DOWN_ODD, TILE_LEFT_RIGHT_ODD };
enum Direction : uint8_t { DIR_C2V = 1, DIR_V2C, DIR_BOTH, DIR_V2C_CTRL, DIR_C2V_GM, DIR_V2C_GM, DIR_BOTH_GM };

template <int SlotSize, int Slots, int LocalSlots>
struct RingFIFO {
    static constexpr uint32_t SLOT_SIZE = SlotSize, SLOT_NUM = Slots, LOCAL_SLOT_NUM = LocalSlots;
    void* GM_SLOT_BUFFER;
    uint32_t C2V_CONSUMER_BUF, V2C_CONSUMER_BUF;
    ptokit_check::Word number = -1;  // The simulator's, once it knows of the FIFO.

    RingFIFO(void* ring, uint32_t c2v_base, uint32_t v2c_base)
        : GM_SLOT_BUFFER(ring), C2V_CONSUMER_BUF(c2v_base), V2C_CONSUMER_BUF(v2c_base)
    {}
};

// The instructions take any class with this one's `fifo` and `prod`, as A5's exports have. The simulator keeps the
// counts and the credits, so the members that would change them by hand are refused.
template <
    uint8_t Flag, uint8_t Way, uint32_t SlotSize, uint32_t Slots, uint32_t LocalSlots = 2, bool IsNoSplit = false,
    bool UnitFlag = false>
struct TPipe {
    using RingFiFo = RingFIFO<SlotSize, Slots, LocalSlots>;
    static constexpr uint8_t DIR_TYPE = Way & 7;
    static constexpr bool is_c2v_gm = DIR_TYPE == DIR_C2V_GM, is_v2c_gm = DIR_TYPE == DIR_V2C_GM;
    static constexpr bool is_both_gm = DIR_TYPE == DIR_BOTH_GM;
    static constexpr uint32_t SyncPeriod = Slots <= 2 ? Slots : Slots / 2;

    struct Producer {
        uint32_t tileIndex = 0;

        template <TileSplitAxis Split = TILE_UP_DOWN>
        void allocate() const { ptokit_check::stop(ptokit_check::REFUSE, "a TPipe's prod.allocate"); }

        static void open(RingFiFo& ring)
        {
            ptokit_check::ptokit_uses_core_flags();
            ptokit_check::tell(
                ptokit_check::OPEN_FIFO, Flag, DIR_TYPE, SlotSize, Slots, LocalSlots, IsNoSplit, UnitFlag,
                ring.GM_SLOT_BUFFER, ring.C2V_CONSUMER_BUF, ring.V2C_CONSUMER_BUF);
            ptokit_check::receive(&ring.number, sizeof ring.number);
        }
    };

    struct Consumer {
        template <TileSplitAxis Split = TILE_UP_DOWN>
        void free() const { ptokit_check::stop(ptokit_check::REFUSE, "a TPipe's cons.free"); }
    };

    RingFiFo fifo;
    Producer prod;
    Consumer cons;

    TPipe(void* ring, uint32_t c2v_base, uint32_t v2c_base) : fifo(ring, c2v_base, v2c_base) { prod.open(fifo); }
};

// Sends a FIFO instruction with its tile or view. TALLOC and TPOP are answered with the operand's new address.
template <typename Pipe, typename... Operand>
RecordEvent ptokit_issue(Pipe& pipe, ptokit_check::Message kind, TileSplitAxis split, Operand&... operand)
{
    if (pipe.fifo.number < 0) {
        pipe.prod.open(pipe.fifo);
    }
    ptokit_check::Call call(pipe.fifo.number * 8 + split);
    (call.add(operand), ...);
    call.issue(kind);
    if (kind == ptokit_check::ALLOCATE || kind == ptokit_check::POP) {
        ptokit_check::Word address;
        ptokit_check::receive(&address, sizeof address);
        const auto point = [address](auto& given) {
            if constexpr (is_tile_data_v<std::remove_reference_t<decltype(given)>>) {
                TASSIGN(given, address);
            } else {
                given.view.pointer = address;
            }
        };
        (point(operand), ...);
    }
    return {};
}

#define PTOKIT_FIFO_INSTRUCTION(name, kind)                                               \
    template <typename Pipe, typename Operand, TileSplitAxis Split, typename... Events>   \
    RecordEvent name(Pipe& pipe, Operand& operand, Events&... events)                     \
    {                                                                                     \
        WaitAllEvents(events...);                                                         \
        return ptokit_issue(pipe, ptokit_check::kind, Split, operand);                    \
    }

PTOKIT_FIFO_INSTRUCTION(TALLOC, ALLOCATE)
PTOKIT_FIFO_INSTRUCTION(TPUSH, PUSH)
PTOKIT_FIFO_INSTRUCTION(TPOP, POP)
PTOKIT_FIFO_INSTRUCTION(TFREE, FREE)
#undef PTOKIT_FIFO_INSTRUCTION

template <typename Pipe, TileSplitAxis Split, typename... Events>
RecordEvent TFREE(Pipe& pipe, Events&... events)
{
    WaitAllEvents(events...);
    return ptokit_issue(pipe, ptokit_check::FREE, Split);
}

}  // namespace pto
