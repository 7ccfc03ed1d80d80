"""What the simulator costs: a checked instruction on one core and on 48, and attention over 4096 tokens.

An instruction's time includes its share of the flags, barriers and scalar work, and of starting the cores.
"""

import argparse
import time

import numpy as np

import ptokit.lang as pto
from ptokit.backends import sim
from ptokit.kernels import attention

ROWS, COLS = 8, 64


def blocks(a):
    return range(pto.core_id() * ROWS, a.shape[0], pto.core_count() * ROWS)


def tiles(count, cols=COLS):
    return [pto.Tile(np.float32, (ROWS, cols)) for _ in tuple(range(count))]


@pto.kernel
def add(out: pto.Tensor, a: pto.Tensor):
    x, y = tiles(2)
    for row in blocks(a):
        pto.TLOAD(x, a[row : row + ROWS])
        pto.TADD(y, x, x)
        pto.TSTORE(out[row : row + ROWS], y)


@pto.kernel
def in_place(out: pto.Tensor, a: pto.Tensor):
    x, y = tiles(2)
    for row in blocks(a):
        pto.TLOAD(x, out[row : row + ROWS])
        pto.TLOAD(y, a[row : row + ROWS])
        pto.TMULS(x, x, 0.5)
        pto.TSUB(x, x, y)
        pto.TMUL(x, x, y)
        pto.TADDS(x, x, 1)
        pto.TSTORE(out[row : row + ROWS], x)


@pto.kernel
def softmax(out: pto.Tensor, a: pto.Tensor):
    (x, e), (column,) = tiles(2), tiles(1, cols=1)
    for row in blocks(a):
        pto.TLOAD(x, a[row : row + ROWS])
        pto.TROWMAX(column, x)
        pto.TROWEXPANDSUB(e, x, column)
        pto.TEXP(e, e)
        pto.TROWSUM(column, e)
        pto.TROWEXPANDDIV(e, e, column)
        pto.TSTORE(out[row : row + ROWS], e)


class Count(sim.Observer):
    instructions = 0

    def instruction(self, *details):
        self.instructions += 1


def seconds(run, repeats=1):
    """The least processor time, which other work on the machine disturbs less than the clock's."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        run()
        times.append(time.process_time() - start)
    return min(times)


def microseconds(kernel, cores, rounds):
    a = np.random.default_rng(0).standard_normal((rounds * ROWS, COLS), np.float32)
    out, count = np.zeros_like(a), Count()
    kernel.run(out, a, backend="sim", target="a2a3", cores=cores, observer=count)
    return 1e6 * seconds(lambda: kernel.run(out, a, backend="sim", target="a2a3", cores=cores), 3) / count.instructions


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1920, help="of each kernel's loop, shared between the cores")
    parser.add_argument("--tokens", type=int, default=4096, help="for attention; 0 leaves it out")
    options = parser.parse_args()
    print(f"| µs an instruction, {ROWS} × {COLS} float32 | 1 core | 48 cores |\n|---|---:|---:|")
    for kernel in (add, in_place, softmax):
        costs = (f"{microseconds(kernel, cores, options.rounds):.1f}" for cores in (1, 48))
        print(f"| {kernel.__name__} | {' | '.join(costs)} |", flush=True)
    for target in ("a2a3", "a5") if options.tokens else ():
        q, k, v = np.random.default_rng(0).standard_normal((3, 1, 1, options.tokens, 128)).astype(np.float16)
        took = seconds(lambda: attention.attention(q, k, v, backend="sim", target=target, cores=24))  # noqa: B023
        print(f"attention over {options.tokens} tokens of 128 float16, {target}, compiled and checked: {took:.1f} s")


if __name__ == "__main__":
    main()
