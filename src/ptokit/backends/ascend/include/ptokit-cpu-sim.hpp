// What an exported kernel needs that the library's CPU simulator lacks. A device build uses none of this.

#pragma once

#include <barrier>
#include <cstdlib>
#include <pto/pto-inst.hpp>
#include <thread>
#include <vector>

namespace ptokit {

inline thread_local std::barrier<>* all_cores = nullptr;  // Those of this thread's launch.

template <typename Kernel>
void run_on_threads(uint32_t cores, Kernel kernel)
{
    std::barrier<> barrier(cores);
    pto::cpu_sim::runtime_config().num_cores = cores;
    pto::NPU_MEMORY_INIT(pto::NPUArch::A5);
    std::vector<std::jthread> threads;
    for (uint32_t core = 0; core < cores; ++core) {
        threads.emplace_back([&, core] {
            all_cores = &barrier;
            pto::cpu_sim::set_execution_context(core, 0, 1);
            kernel();
        });
    }
}

template <typename Dst, typename Src, typename Combine>
void fold_columns(Dst& dst, Src& src, Combine combine)
{
    for (uint32_t row = 0; row < src.GetValidRow(); ++row) {
        for (uint32_t col = 0; col < src.GetValidCol(); ++col) {
            const auto element = src.GetElement(row, col);
            dst.SetElement(0, col, row ? combine(dst.GetElement(0, col), element) : element);
        }
    }
}

}  // namespace ptokit

#define PTOKIT_LAUNCH(kernel, cores, stream, ...) ptokit::run_on_threads(cores, [&] { kernel(__VA_ARGS__); })

inline void trap() { std::abort(); }
inline void set_atomic_none() {}
inline void set_loop_size_outtoub(uint64_t) {}
inline void set_loop_size_outtol1(uint64_t) {}
inline void set_ffts_base_addr(uint64_t) {}
inline void rtGetC2cCtrlAddr(uint64_t*, uint32_t*) {}

namespace pto {

// The simulator's own SYNCALL does not wait.
template <>
inline void SYNCALL_IMPL<SyncCoreType::AIVOnly>() { ptokit::all_cores->arrive_and_wait(); }

template <>
inline void SYNCALL_IMPL<SyncCoreType::AICOnly>() { ptokit::all_cores->arrive_and_wait(); }

// The rest are calls that the device headers take and the simulator's do not. Those it takes never come here.

template <typename Dst, typename Src0, typename Src1>
void TADD_IMPL(Dst& dst, Src0& src0, Src1& src1)
{
    for (uint32_t row = 0; row < dst.GetValidRow(); ++row) {
        for (uint32_t col = 0; col < dst.GetValidCol(); ++col) {
            dst.SetElement(row, col, src0.GetElement(row, col) + src1.GetElement(row, col));
        }
    }
}

template <typename Dst, typename Src, typename Tmp>
    requires(Dst::Rows != Src::Rows)
void TROWSUM_IMPL(Dst& dst, Src& src, Tmp& tmp)
{
    using Rows = Tile<TileType::Vec, typename Src::DType, Dst::Rows, Src::Cols, BLayout::RowMajor, DYNAMIC, DYNAMIC>;
    Rows rows(src.GetValidRow(), src.GetValidCol());
    TASSIGN(rows, reinterpret_cast<uintptr_t>(src.data()));
    TROWSUM_IMPL(dst, rows, tmp);
}

template <typename Dst, typename Src>
    requires(std::is_integral_v<typename Src::DType> && sizeof(typename Src::DType) == 4)
void TCOLSUM_IMPL(Dst& dst, Src& src) { ptokit::fold_columns(dst, src, [](auto a, auto b) { return a + b; }); }

template <typename Dst, typename Src>
    requires(std::is_integral_v<typename Src::DType> && sizeof(typename Src::DType) == 4)
void TCOLMAX_IMPL(Dst& dst, Src& src) { ptokit::fold_columns(dst, src, [](auto a, auto b) { return a > b ? a : b; }); }

template <auto precision, typename Dst, typename Src, typename Tmp>
void TREMS_IMPL(Dst& dst, Src& src, typename Src::DType scalar, Tmp&) { TREMS_IMPL<precision>(dst, src, scalar); }

template <typename Dst, typename Tmp, typename T, int descending>
void TCI_IMPL(Dst& dst, T start, Tmp&) { TCI_IMPL<Dst, T, descending>(dst, start); }

// The compare form of TGATHER, on one row. A5 takes an unsigned source and counts bytes; A2/A3 takes a signed one
// and counts elements.
template <typename Dst, typename Src, typename K, typename Counts, typename Tmp, CmpMode mode>
void TGATHER_IMPL(Dst& dst, Src& src, K& k, Counts& counts, Tmp&, int offset)
{
    uint32_t found = 0;
    for (uint32_t col = 0; col < src.GetValidCol(); ++col) {
        if (mode == CmpMode::GT ? src.GetValue(col) > k.GetValue(0) : src.GetValue(col) == k.GetValue(0)) {
            dst.SetValue(found++, offset + col);
        }
    }
    counts.SetValue(0, std::is_unsigned_v<typename Src::DType> ? 4 * found : found);
}

}  // namespace pto
