// The macros, constants and small functions of PTO's library that kernels use beside its instructions.

#pragma once

#include <ptokit/events.hpp>

#define AICORE
#define PTO_INLINE inline
#define PTO_INST inline
#define PTO_INTERNAL inline
#define OP_NAME(name)
#define OP_TYPE(type)
#define PTO_STATIC_ASSERT(...) static_assert(__VA_ARGS__)
#define PTO_CPU_ASSERT(...) ((void)0)
#define PTO_ASSERT(condition, message) ((condition) ? (void)0 : ptokit_check::stop(ptokit_check::ASSERTION, message))
#define PTO_SYNCALL_AIV_KERNEL_META(kernel) static_assert(true)
#define PTO_SYNCALL_AIC_KERNEL_META(kernel) static_assert(true)
#define PTO_SYNCALL_MIX_AIC_KERNEL_META(kernel, cubes, vectors) static_assert(true)
#define EVENT_ID_MAX 8

namespace pto {

constexpr int BLOCK_BYTE_SIZE = 32, C0_SIZE_BYTE = 32, REPEAT_BYTE = 256, REPEAT_MAX = 255, REPEAT_STRIDE_MAX = 255;
constexpr int BLOCK_LEN = 16, FRACTAL_NZ_ROW = 16, CUBE_BLOCK_SIZE = 512, BLOCK_MAX_PER_REPEAT = 8;
constexpr uint32_t TMP_UB_SIZE = 8 << 10, TMP_UB_OFFSET = 184 << 10;
constexpr uint16_t SYNC_AIC_FLAG = 11, SYNC_AIV_FLAG = 12, SYNC_AIC_AIV_FLAG = 13, SYNC_AIV_ONLY_ALL = 14;
constexpr int32_t SYNCALL_SOFT_WORKSPACE_INT32 = 16;

constexpr int32_t CeilDivision(int32_t count, int32_t size) { return size ? (count + size - 1) / size : 0; }
constexpr uint32_t CeilAlignment(uint32_t count, uint32_t size) { return CeilDivision(count, size) * size; }

// The argument of ffts_cross_core_sync.
constexpr uint16_t getFFTSMsg(uint16_t mode, uint16_t id, uint16_t count = 1)
{
    return (id & 15) << 8 | (mode & 3) << 4 | (count & 15);
}

// The number of the group that runs a block. In the simulator every block has a group of its own.
constexpr int kCvCommSlotBytes = 512, kCvMaxCores = 25;

template <int SlotBytes = kCvCommSlotBytes, int MostGroups = kCvMaxCores>
int TSYNC_CVID(int block, uint8_t*) { return block; }

}  // namespace pto
