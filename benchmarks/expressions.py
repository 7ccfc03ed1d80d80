"""Race the examples that are written in expressions against the same kernels in careful instructions.

python benchmarks/expressions.py
"""

import runpy
import timeit
from pathlib import Path

import in_instructions
import numpy as np
from rich.console import Console
from rich.table import Table

FILES = {
    "softmax": "softmax",
    "rms_norm": "rms_norm",
    "rope": "rope",
    "route": "expert_routing",
    "dispatch": "expert_routing",
}


def arguments(name, rows):
    """The outputs come first."""
    random = np.random.default_rng(0)

    def floats(*shape, dtype=np.float32):
        return random.standard_normal(shape).astype(dtype)

    if name == "softmax":
        return floats(rows, 3000), floats(rows, 3000), 4096
    if name == "rms_norm":
        inputs = floats(rows, 1536, dtype=np.float16), floats(1536, dtype=np.float16)
        return np.zeros((rows, 1536), np.int8), floats(rows), *inputs, 1e-6, 2048
    if name == "rope":
        return floats(rows, 40 * 128), floats(rows, 40 * 128), floats(rows, 64), floats(rows, 64), 64
    if name == "route":
        return floats(rows, 6), np.zeros((rows, 6), np.int32), floats(rows, 160), 6
    experts = random.integers(0, 16, (rows, 2), np.int32)
    return floats(2 * rows, 500), np.zeros(16, np.int32), floats(rows, 500), experts, 512


def twins(name):
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{FILES[name]}.py"))
    return example[f"{name}_kernel"], getattr(in_instructions, f"{name}_kernel")


def cycle_ratio(name, target):
    ours, careful = (kernel.profile(*arguments(name, 64), target=target).cycles for kernel in twins(name))
    return ours / careful


def time_ratio(name):
    given, kernels = arguments(name, 1024), twins(name)
    rounds = [[timeit.timeit(lambda k=kernel: k.run(*given), number=3) for kernel in kernels] for _ in range(20)]
    ours, careful = np.min(rounds, axis=0)
    return ours / careful


if __name__ == "__main__":
    report = Table(
        "Kernel", "CPU time", "A5 cycles", "A2/A3 cycles", caption="Expressions over instructions, on one core"
    )
    for name in FILES:
        ratios = time_ratio(name), cycle_ratio(name, "a5"), cycle_ratio(name, "a2a3")
        report.add_row(name, *(f"{ratio:.2f}" for ratio in ratios))
    Console().print(report)
