// Checks a kernel for several devices on one: each has a thread, a stream and its own part of every tensor.
// So the chip needs room for the cores of all of them at once.

#pragma once

#include <thread>

#include "ptokit-check.hpp"

namespace ptokit {

// The table of a tensor's address on each device, in device memory.
inline void* peer_table(Check& check, char* first, size_t bytes_apart, uint32_t devices)
{
    std::vector<uint64_t> addresses;
    for (uint32_t device = 0; device < devices; ++device) {
        addresses.push_back(reinterpret_cast<uint64_t>(first + device * bytes_apart));
    }
    const size_t bytes = devices * sizeof(uint64_t);
    void* table = check.allocate(bytes);
    Check::require(aclrtMemcpy(table, bytes, addresses.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE) == 0, "cannot copy");
    return table;
}

template <typename Launch>
void on_each_device(uint32_t devices, Launch launch)
{
    std::vector<std::thread> threads;
    for (uint32_t device = 0; device < devices; ++device) {
        threads.emplace_back([=] {
            aclrtStream stream = nullptr;
            Check::require(aclrtSetDevice(0) == 0 && aclrtCreateStream(&stream) == 0, "cannot create a stream");
            launch(stream, device);
            Check::require(aclrtSynchronizeStream(stream) == 0, "the kernel failed");
            aclrtDestroyStream(stream);
        });
    }
    for (std::thread& thread : threads) {
        thread.join();
    }
}

}  // namespace ptokit
