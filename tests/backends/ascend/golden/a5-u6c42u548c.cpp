// 求和, from kernels.py:46, for the vector cores of a5.

#include "u6c42u548c.hpp"

#include <pto/pto-inst.hpp>

#include "ptokit-kernel.hpp"

using namespace pto;
using namespace ptokit;

extern "C" __global__ AICORE void u6c42u548c_kernel(
    __gm__ int32_t* new_, __gm__ int32_t* 输入, int64_t new_shape0, int64_t 输入_shape0, int64_t NULL_)
{
    // An earlier kernel may have left the core in other modes than the library assumes.
    set_atomic_none();
    set_loop_size_outtoub(single_pass);

    // kernels.py:48  template = pto.Tile(输入.dtype, (1, 64))
    auto template_ = tile_at<VecTile<int32_t, 1, 64>>(0x100);
    // kernels.py:50  载入 = pto.TLOAD(template, 输入)
    TLOAD(template_, row_at(输入, 输入_shape0));
    set_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
    // kernels.py:52  while half > 1:  # A comment that ends in a backslash
    int64_t x = 0;
    int64_t half_ = NULL_;
    while (half_ > 1) {
        // kernels.py:53  __x, half = __x + 1, half // 2
        x += 1;
        half_ >>= 1;
    }
    // kernels.py:54  assert __x < 9, 'too "many" ?? /'
    PTO_ASSERT(x < 9, "too \042many\042 \077\077/");
    // kernels.py:55  pto.TSTORE(new, template, wait=pto.TADDS(template, template, __x, wait=载入))
    wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
    TADDS(template_, template_, static_cast<int32_t>(x));
    pipe_event<PIPE_V, PIPE_MTE3>(0);
    TSTORE(row_at(new_, new_shape0), template_);
}

void launch_u6c42u548c(
    void* stream, void* new_, void* 输入, uint32_t cores, int64_t new_shape0, int64_t 输入_shape0, int64_t NULL_)
{
    PTOKIT_LAUNCH(
        u6c42u548c_kernel, cores, stream, static_cast<int32_t*>(new_), static_cast<int32_t*>(输入), new_shape0, 输入_shape0,
        NULL_);
}
