// Stands for <acl/acl.h> and the runtime's headers, as far as a launcher needs them. Launches run one after another.

#pragma once

#include <cstdint>

using aclrtStream = void*;
using aclError = int;
using aclFloat16 = uint16_t;
constexpr aclError ACL_SUCCESS = 0;

inline aclError aclrtSynchronizeStream(aclrtStream) { return ACL_SUCCESS; }

namespace pto {
// The simulator has no L2 cache to warm.
template <bool BySdma = true, int Cores = -1>
void PTO_PREFETCH(void*, uint64_t, aclrtStream) {}
}

// The simulator's flags between cores need no memory.
inline int rtGetC2cCtrlAddr(uint64_t* address, uint32_t* length) { return *address = *length = 0; }
