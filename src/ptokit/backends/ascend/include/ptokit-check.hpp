// Loads an example onto the device, and compares what a kernel writes with what ptokit's simulator wrote.

#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>
#include <vector>

#ifdef __CPU_SIM
#include <pto/common/type.hpp>
#include <pto/common/cpu_stub.hpp>
#else
#include <acl/acl.h>
#endif

namespace ptokit {

enum class Kind { Bits8, Bits16, Bits32, Bits64, Float16, BFloat16, Float32 };

struct Buffer {
    char* device = nullptr;
    std::vector<char> expected;
};

// The exit status is 0 if every output agrees, 1 if one differs, and 2 if the run could not be made.
class Check {
public:
    explicit Check(const char* path) : file_(path, std::ios::binary)
    {
        std::string heading;
        require(bool(std::getline(file_, heading)), "cannot read the example; pass its path");
        require(aclInit(nullptr) == 0 && aclrtSetDevice(0) == 0, "cannot open device 0");
        require(aclrtCreateStream(&stream_) == 0, "cannot create a stream");
    }

    void* stream() const { return stream_; }

    void* allocate(size_t bytes)
    {
        void* device = nullptr;
        require(aclrtMalloc(&device, bytes + 32, ACL_MEM_MALLOC_HUGE_FIRST) == 0, "cannot allocate device memory");
        allocations_.push_back(device);
        return device;
    }

    Buffer input(size_t bytes)
    {
        const std::vector<char> data = next(bytes);
        void* device = allocate(bytes);
        const bool copied = !bytes || aclrtMemcpy(device, bytes, data.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE) == 0;
        require(copied, "cannot copy to the device");
        return {static_cast<char*>(device), {}};
    }

    Buffer output(size_t bytes)
    {
        Buffer buffer = input(bytes);
        buffer.expected = next(bytes);
        return buffer;
    }

    void wait() { require(aclrtSynchronizeStream(stream_) == 0, "the kernel failed"); }

    // With no tolerance the bits must agree, except that any NaN equals any other. Otherwise an element may be off
    // by that fraction of its own magnitude plus the tensor's median one.
    void compare(const char* name, const Buffer& buffer, size_t offset, size_t count, Kind kind, double tolerance)
    {
        const size_t sizes[] = {1, 2, 4, 8, 2, 2, 4};
        const size_t size = sizes[int(kind)], bytes = count * size;
        std::vector<char> found(bytes);
        const char* expected = buffer.expected.data() + offset;
        require(
            !bytes || aclrtMemcpy(found.data(), bytes, buffer.device + offset, bytes, ACL_MEMCPY_DEVICE_TO_HOST) == 0,
            "cannot copy from the device");
        const double typical = tolerance > 0 ? median_magnitude(expected, count, size, kind) : 0;
        size_t wrong = 0;
        for (size_t at = 0; at < count; ++at) {
            const uint64_t got = bits(found.data(), at, size), wanted = bits(expected, at, size);
            bool agrees = got == wanted;
            if (!agrees && kind >= Kind::Float16) {
                const double a = value(got, kind), b = value(wanted, kind);
                const bool near = std::isfinite(b) && std::fabs(a - b) <= tolerance * (std::fabs(b) + typical);
                agrees = (std::isnan(a) && std::isnan(b)) || (tolerance > 0 && near);
            }
            if (!agrees && ++wrong <= 5) {
                std::printf("%s[%zu] is %s, not %s\n", name, at, text(got, kind).c_str(), text(wanted, kind).c_str());
            }
        }
        std::printf("%s: %zu of %zu elements differ\n", name, wrong, count);
        differs_ = differs_ || wrong;
    }

    int finish()
    {
        for (void* device : allocations_) {
            aclrtFree(device);
        }
        aclrtDestroyStream(stream_);
        aclrtResetDevice(0);
        aclFinalize();
        return differs_ ? 1 : 0;
    }

    static void require(bool holds, const char* otherwise)
    {
        if (!holds) {
            std::fprintf(stderr, "%s\n", otherwise);
            std::exit(2);
        }
    }

private:
    static uint64_t bits(const char* data, size_t at, size_t size)
    {
        uint64_t result = 0;
        std::memcpy(&result, data + at * size, size);
        return result;
    }

    static double value(uint64_t bits, Kind kind)
    {
        const int mantissa = kind == Kind::Float32 ? 23 : kind == Kind::Float16 ? 10 : 7;
        const int top = kind == Kind::Float16 ? 31 : 255, exponent = int(bits >> mantissa) & top;
        const uint64_t one = uint64_t{1} << mantissa, fraction = bits % one;
        const double finite = std::ldexp(exponent ? one + fraction : 2 * fraction, exponent - top / 2 - mantissa);
        const double magnitude = exponent < top ? finite : fraction ? NAN : INFINITY;
        return bits >= one * (top + 1) ? -magnitude : magnitude;
    }

    static std::string text(uint64_t bits, Kind kind)
    {
        char result[32];
        if (kind >= Kind::Float16) {
            std::snprintf(result, sizeof result, "%.9g", value(bits, kind));
        } else {
            std::snprintf(result, sizeof result, "0x%llx", static_cast<unsigned long long>(bits));
        }
        return result;
    }

    static double median_magnitude(const char* data, size_t count, size_t size, Kind kind)
    {
        std::vector<double> magnitudes;
        for (size_t at = 0; at < count; ++at) {
            if (const double element = value(bits(data, at, size), kind); std::isfinite(element)) {
                magnitudes.push_back(std::fabs(element));
            }
        }
        std::sort(magnitudes.begin(), magnitudes.end());
        return magnitudes.empty() ? 0 : magnitudes[magnitudes.size() / 2];
    }

    std::vector<char> next(size_t bytes)
    {
        std::vector<char> data(bytes);
        require(bool(file_.read(data.data(), bytes)), "the example is too short; export again");
        return data;
    }

    std::ifstream file_;
    aclrtStream stream_ = nullptr;
    std::vector<void*> allocations_;
    bool differs_ = false;
};

}  // namespace ptokit
