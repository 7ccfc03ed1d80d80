// FIFOs between a cube core and its vector cores.

#pragma once

#include <ptokit/calls.hpp>

namespace pto {

enum TileSplitAxis : uint8_t { TILE_NO_SPLIT, TILE_UP_DOWN, TILE_LEFT_RIGHT, TILE_UP_DOWN_ODD, TILE_LEFT_RIGHT_ODD };
enum Direction : uint8_t { DIR_C2V = 1, DIR_V2C, DIR_BOTH, DIR_V2C_CTRL, DIR_C2V_GM, DIR_V2C_GM, DIR_BOTH_GM };

template <
    uint8_t Flag, uint8_t Way, uint32_t SlotSize, uint32_t Slots, uint32_t LocalSlots = 2, bool IsNoSplit = false,
    bool UnitFlag = false>
struct TPipe {
    struct RingFiFo {
        static constexpr uint32_t SLOT_SIZE = SlotSize, SLOT_NUM = Slots, LOCAL_SLOT_NUM = LocalSlots;
    };
    static constexpr uint8_t DIR_TYPE = Way & 7;
    static constexpr uint32_t SyncPeriod = Slots <= 2 ? Slots : Slots / 2;

    TPipe(void* ring, uint32_t c2v_base, uint32_t v2c_base)
    {
        ptokit_check::ptokit_uses_core_flags();
        ptokit_check::tell(
            ptokit_check::OPEN_FIFO, Flag, DIR_TYPE, SlotSize, Slots, LocalSlots, IsNoSplit, UnitFlag, ring, c2v_base,
            v2c_base);
        ptokit_check::receive(&number, sizeof number);
    }

    // Sends a FIFO instruction with its tile or view. TALLOC and TPOP are answered with the operand's new address.
    template <typename... Operand>
    RecordEvent issue(ptokit_check::Message kind, TileSplitAxis split, Operand&... operand)
    {
        ptokit_check::Call call(number * 8 + split);
        (call.add(operand), ...);
        call.issue(kind);
        if (kind == ptokit_check::ALLOCATE || kind == ptokit_check::POP) {
            ptokit_check::Word address;
            ptokit_check::receive(&address, sizeof address);
            (point(operand, address), ...);
        }
        return {};
    }

private:
    ptokit_check::Word number;

    template <typename T>
    static void point(T& operand, ptokit_check::Word address)
    {
        if constexpr (is_tile_data_v<T>) {
            TASSIGN(operand, address);
        } else if constexpr (is_global_data_v<T>) {
            operand.view.pointer = address;
        }
    }
};

#define PTOKIT_FIFO_INSTRUCTION(name, kind)                                               \
    template <typename Pipe, typename Operand, TileSplitAxis Split, typename... Events>   \
    RecordEvent name(Pipe& pipe, Operand& operand, Events&... events)                     \
    {                                                                                     \
        WaitAllEvents(events...);                                                         \
        return pipe.issue(ptokit_check::kind, Split, operand);                            \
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
    return pipe.issue(ptokit_check::FREE, Split);
}

}  // namespace pto
