// y = 2 x, in two buffers so that loads overlap the arithmetic. It has a race, which ptokit check finds:
//
//     ptokit check examples/double_buffer.cpp --target a2a3 "f32[1024]" "f32[1024]" 1024
//
// Add -D MENDED for the right version.

#include <pto/pto-inst.hpp>

using namespace pto;

constexpr int WIDTH = 256;
using Row = Tile<TileType::Vec, float, 1, WIDTH>;
using Part = GlobalTensor<float, Shape<1, 1, 1, 1, WIDTH>, Stride<1, 1, 1, WIDTH, 1>>;

extern "C" __global__ AICORE void twice(__gm__ float* y, __gm__ float* x, int n)
{
    Row rows[2];
    TASSIGN(rows[0], 0);
    TASSIGN(rows[1], WIDTH * sizeof(float));
    for (int step = 0; step < n / WIDTH; ++step) {
        Row& row = rows[step % 2];
        Part from(x + step * WIDTH), to(y + step * WIDTH);
#ifdef MENDED
        if (step >= 2) {
            wait_flag(PIPE_MTE3, PIPE_MTE2, event_t(step % 2));
        }
#endif
        TLOAD(row, from);
        set_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
        wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
        TMULS(row, row, 2.0f);
        set_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
        wait_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
        TSTORE(to, row);
#ifdef MENDED
        if (step + 2 < n / WIDTH) {
            set_flag(PIPE_MTE3, PIPE_MTE2, event_t(step % 2));
        }
#endif
    }
}
