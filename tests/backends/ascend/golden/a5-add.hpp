#pragma once

#include <cstdint>

// Starts the kernel on an aclrtStream. Each tensor is C-contiguous, in device memory. The example's are:
//   out: float32 [20, 64], written
//   a: float32 [20, 64], not written
//   b: float32 [20, 64], not written
// It throws std::invalid_argument, and starts nothing, if these are past a limit of the chip's.
void launch_add(
    void* stream, void* out, void* a, void* b, uint32_t cores, int64_t out_shape1, int64_t a_shape0, int64_t a_shape1,
    int64_t b_shape1);
