"""Compare the timing model with the vendor's published A3 times, and print the tables of docs/timing.md.

The figures are from the READMEs of kernels/manual/{a2a3/gemm_performance,a2a3/topk,common/flash_atten} in
hw-native-sys/pto-isa at 3186c381. Every case runs at full size. No cost depends on the data, so no arithmetic is done.
"""

import functools
from typing import NamedTuple
from unittest import mock

import numpy as np
import published_kernels

from ptokit import ir
from ptokit.backends.sim import Profile
from ptokit.backends.sim.timing import pricing, replay
from ptokit.isa import INSTRUCTIONS
from ptokit.isa.costs import CYCLES_PER_MICROSECOND
from ptokit.isa.targets import TARGETS
from ptokit.kernels.attention import attention_kernel
from ptokit.lang import Pipe


class Case(NamedTuple):
    name: str
    sizes: tuple
    microseconds: float
    busy: tuple[float, ...]  # In per cent.


GEMM_PIPES = (Pipe.M, Pipe.MTE1, Pipe.MTE2, Pipe.FIX)
GEMM = (
    Case("1536³", (1536,), 38.8, (54.5, 42.2, 72.2, 7.7)),
    Case("3072³", (3072,), 206.7, (79.0, 62.0, 90.9, 5.8)),
    Case("6144³", (6144,), 1506.0, (86.7, 68.1, 95.2, 3.1)),
    Case("7680³", (7680,), 3168.0, (80.6, 63.0, 98.4, 2.4)),
)
TOP_K_PIPES = (Pipe.V, Pipe.MTE2, Pipe.MTE3, Pipe.S)
TOP_K = (
    Case("4800 float32 (fitted)", (4800, np.float32, 1000), 324.106, (94.0, 11.7, 10.4, 3.2)),
    Case("2304 float32 (fitted)", (2304, np.float32, 1000), 161.375, (88.7, 12.4, 10.1, 6.0)),
    Case("3456 float32", (3456, np.float32, 1000), 238.819, (91.5, 12.3, 10.5, 4.6)),
    Case("4800 float16", (4800, np.float16, 1008), 326.886, (93.7, 11.5, 9.6, 2.4)),
)
ATTENTION = (
    Case("8192", (8192,), 292.626, ()),
    Case("16384", (16384,), 909.058, ()),
    Case("32768", (32768,), 3262.645, ()),
)


def profile_attention(tokens: int) -> Profile:
    """One head of 128 features, in the vendor's blocks of 128 queries and 256 keys.

    In the model no group waits for another, so only the busiest runs, with its share of a whole chip's bandwidth.
    """
    groups = TARGETS["a2a3"].cube_cores
    blocks = -(-tokens // 128 // groups)
    q, k = (np.zeros((1, 1, length, 128), np.float16) for length in (128 * blocks, tokens))

    def price_on_a_full_chip(target, _cores, *call):
        return pricing.price(target, groups * ir.VECTORS_IN_GROUP, *call)

    with mock.patch.object(replay, "price", price_on_a_full_chip):
        return attention_kernel.profile(q.copy(), q, k, k, 1.0, False, 128, 256, 128, 128, target="a2a3", checks=False)


def profile_gemm(size: int) -> Profile:
    factor = np.zeros((size, size), np.float16)
    out = np.zeros((size, size), np.float32)
    return published_kernels.gemm.profile(out, factor, factor.T, target="a2a3", cores=24, checks=False)


@functools.cache
def profile_top_k(rows: int, dtype: type, k: int) -> Profile:
    results = np.zeros((rows, k), dtype), np.zeros((rows, k), np.uint32)
    inputs = np.zeros((rows, 1280), dtype), np.arange(1024, dtype=np.uint32)
    return published_kernels.top_k.profile(*results, *inputs, k, target="a2a3", cores=48, checks=False)


def print_fit() -> None:
    """The cost of a record and of a launch that reproduce the first two top-k cases. The table of costs holds these."""
    (long, short), per_record = TOP_K[:2], INSTRUCTIONS["TSORT32"][0].costs.a2a3.per_unit
    missing = [case.microseconds * CYCLES_PER_MICROSECOND - profile_top_k(*case.sizes).cycles for case in (long, short)]
    # Three of a row's four passes have no measured cost.
    records = [case.sizes[0] // 48 * 3 * published_kernels.WIDTH for case in (long, short)]
    correction, launch = np.polyfit(records, missing, 1)
    print(f"Fit: {per_record + correction:.3f} cycles a record, and {launch:.0f} for a launch.\n")


def print_table(heading, pipes, cases, profile) -> None:
    print(f"| {heading} | Published, µs | Model, µs | Error |{''.join(f' {pipe.name} busy, % |' for pipe in pipes)}")
    print("|---" + "|---:" * (3 + len(pipes)) + "|")
    for case in cases:
        report = profile(*case.sizes)
        total = report.microseconds + report.launch_microseconds
        shares = [100 * report.busy[pipe] * report.microseconds / total for pipe in pipes]
        busy = "".join(f" {theirs:.0f} / {ours:.0f} |" for theirs, ours in zip(case.busy, shares, strict=True))
        print(f"| {case.name} | {case.microseconds:.1f} | {total:.1f} | {total / case.microseconds - 1:+.1%} |{busy}")
    print()


if __name__ == "__main__":
    print_fit()
    print_table("Top-k, rows", TOP_K_PIPES, TOP_K, profile_top_k)
    print_table("GEMM, size", GEMM_PIPES, GEMM, profile_gemm)
    print_table("Attention, tokens", (), ATTENTION, profile_attention)
    with mock.patch.object(pricing, "stays_in_cache", lambda view: False):
        print_table("With FIFO entries held to the shared bandwidth", (), ATTENTION, profile_attention)
