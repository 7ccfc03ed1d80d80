// Groups on the library's CPU simulator, which has no flags between cores and does not split a FIFO's entries.
// Each core is a thread. A device build uses none of this.

#pragma once

#include <array>
#include <deque>
#include <semaphore>

namespace ptokit {

constexpr int cube_core = 2;  // The vector cores are 0 and 1.
using Flag = std::counting_semaphore<>;

struct Group {
    struct Counter {
        Flag count{0};
    };
    Counter flags[2][2][16];  // By whether the cube is the one that waits, by vector core, and by id.
    std::array<std::vector<char>, 16> rings;  // Those that lie on the chip, by flag.
    std::once_flag ring_made[16];
    std::barrier<> both_vectors{2};
};

inline thread_local Group* group = nullptr;
inline thread_local int this_core = 0;
inline thread_local int last_mode[16];  // A wait does not say who set its flag.
inline thread_local std::barrier<>* same_kind[2];

template <typename Kernel>
void run_groups(uint32_t groups, Kernel kernel)
{
    std::deque<Group> states(groups);
    std::barrier<> everyone(3 * groups), cubes(groups), vectors(2 * groups);
    pto::cpu_sim::runtime_config().num_cores = groups;
    pto::NPU_MEMORY_INIT(pto::NPUArch::A5);
    std::vector<std::jthread> threads;
    for (uint32_t core = 0; core < 3 * groups; ++core) {
        threads.emplace_back([&, core] {
            all_cores = &everyone, same_kind[0] = &vectors, same_kind[1] = &cubes;
            group = &states[core / 3], this_core = core % 3;
            std::fill_n(last_mode, 16, 2);
            pto::cpu_sim::set_execution_context(core / 3, this_core % 2, 2);
            kernel();
        });
    }
}

// With one vector core, or the cube's with the first `vectors` of them.
inline void exchange(bool waits, int id, int first = 0, int vectors = 2)
{
    const bool on_cube = this_core == cube_core;
    for (int vector = on_cube ? first : this_core; vector < (on_cube ? first + vectors : this_core + 1); ++vector) {
        Flag& flag = group->flags[on_cube == waits][vector][id].count;
        waits ? flag.acquire() : flag.release();
    }
}

constexpr uint8_t DIR_C2V_GM = 5, DIR_V2C_GM = 6;

template <uint8_t FlagId, uint8_t Dir, uint32_t SlotSize, uint32_t Slots, uint32_t Local = 2, bool NoSplit = false>
class Fifo {
public:
    Fifo(void* ring, uint32_t c2v_base, uint32_t v2c_base)
        : ring_(static_cast<char*>(ring)), base_(this_core == cube_core ? v2c_base : c2v_base), on_chip_(!ring)
    {
        std::call_once(group->ring_made[FlagId], [] { group->rings[FlagId].resize(4 * Slots * SlotSize); });
        ring_ = on_chip_ ? group->rings[FlagId].data() : ring_;
    }

    template <TileSplitAxis Split, typename T>
    void allocate(T& operand)
    {
        if (pushed_ >= Slots) {
            signal<Split>(true, true, 1);
        }
        slot_ = slot(true, pushed_++);
        point<Split>(operand);
    }

    template <TileSplitAxis Split, typename T>
    void push(T& operand)
    {
        if constexpr (!is_global_data_v<T>) {
            allocate<Split>(operand);
            auto view = matrix<Split>(operand);
            TSTORE(view, operand);
        }
        signal<Split>(false, true, 0);
    }

    template <TileSplitAxis Split, typename T>
    void pop(T& operand)
    {
        signal<Split>(true, false, 0);
        slot_ = slot(false, popped_);
        point<Split>(operand);
        if constexpr (!is_global_data_v<T>) {
            TASSIGN(operand, base_ + popped_ % (on_chip_ ? Slots : Local) * SlotSize);
            auto view = matrix<Split>(operand);
            TLOAD(operand, view);
            free<Split>();
        }
        ++popped_;
    }

    template <TileSplitAxis Split>
    void free() { signal<Split>(false, false, 1); }

private:
    static int ring_number(bool produces) { return Dir % 4 == 3 && produces != (this_core == cube_core); }

    // On the chip each vector core has a slot for its half.
    char* slot(bool produces, uint32_t entry)
    {
        return ring_ + (ring_number(produces) * Slots + entry % Slots) * SlotSize * (on_chip_ ? 2 : 1);
    }

    template <TileSplitAxis Split>
    void signal(bool waits, bool produces, int flag)
    {
        exchange(waits, FlagId + 2 * ring_number(produces) + flag, 0, NoSplit && (on_chip_ || Dir > 4) ? 1 : 2);
    }

    // The first element of this core's part of an entry.
    template <TileSplitAxis Split>
    static int64_t start(int64_t rows, int64_t cols)
    {
        const int64_t starts[] = {0, rows * cols, cols, (rows + 1) * cols, cols + 1};
        return this_core == 1 ? starts[Split] : 0;
    }

    template <TileSplitAxis Split, typename T>
    void point(T& operand)
    {
        if constexpr (is_global_data_v<T>) {
            const int64_t first = start<Split>(T::staticShape[3], T::staticShape[4]);
            TASSIGN(operand, reinterpret_cast<typename T::DType*>(slot_) + first);
        }
    }

    template <TileSplitAxis Split, typename T>
    GlobalRows<typename T::DType> matrix(T& tile)
    {
        const int64_t rows = tile.GetValidRow(), cols = tile.GetValidCol();
        const int64_t pitches[] = {cols, cols, 2 * cols, cols, 2 * cols + 2 * this_core - 1};
        auto* first = reinterpret_cast<typename T::DType*>(slot_) + start<Split>(rows, cols);
        return {first, {rows, cols}, {this_core == cube_core ? cols : pitches[Split]}};
    }

    char* ring_;
    char* slot_ = nullptr;
    uint32_t base_, pushed_ = 0, popped_ = 0;
    bool on_chip_;
};

template <typename Pipe, typename T, TileSplitAxis Split>
void allocate_entry(Pipe& pipe, T& entry) { pipe.template allocate<Split>(entry); }

template <typename Pipe, typename T, TileSplitAxis Split>
void push_entry(Pipe& pipe, T& operand) { pipe.template push<Split>(operand); }

template <typename Pipe, typename T, TileSplitAxis Split>
void pop_entry(Pipe& pipe, T& operand) { pipe.template pop<Split>(operand); }

template <typename Pipe, typename T, TileSplitAxis Split>
void free_entry(Pipe& pipe, T&) { pipe.template free<Split>(); }

// A popped tile is a copy here, so its slot is already free.
template <typename Pipe, TileSplitAxis Split>
void free_entry(Pipe&) {}

template <SyncCoreType Kind>
void meet()
{
    (Kind == SyncCoreType::Mix ? all_cores : same_kind[this_core == cube_core])->arrive_and_wait();
}

template <SyncAllMode, SyncCoreType Kind, typename Counter>
void meet(Counter&, int32_t) { meet<Kind>(); }

inline int getFFTSMsg(int mode, int id) { return 16 * mode + id; }

inline void ffts_cross_core_sync(int, int message)
{
    if ((last_mode[message % 16] = message / 16) == 2) {
        exchange(false, message % 16);
    }
}

inline void wait_flag_dev(int id)
{
    if (last_mode[id] == 2) {
        exchange(true, id);
    } else {
        (last_mode[id] ? &group->both_vectors : same_kind[this_core == cube_core])->arrive_and_wait();
    }
}

inline void wait_flag_dev(int, int id) { wait_flag_dev(id); }
inline void set_intra_block(int, int id) { exchange(false, id % 16, id / 16, 1); }
inline void wait_intra_block(int, int id) { exchange(true, id % 16, id / 16, 1); }

}  // namespace ptokit

#define PTOKIT_LAUNCH_GROUPS(kernel, groups, stream, ...) ptokit::run_groups(groups, [&] { kernel(__VA_ARGS__); })
#define PTOKIT_HALF(cube, vector) (ptokit::this_core == ptokit::cube_core ? cube : vector)
#define TALLOC ptokit::allocate_entry
#define TPUSH ptokit::push_entry
#define TPOP ptokit::pop_entry
#define TFREE ptokit::free_entry
#define SYNCALL ptokit::meet
