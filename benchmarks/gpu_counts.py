"""What can be counted of the GPU's top-k routes with no GPU, for an H100. It says nothing of speed.

Launches come from the plan, registers and spills from ptxas, and instructions from nvdisasm. Reads are counted while
the tests' emulator runs one random row of the case with the whole case's plan, and the answer is checked.
"""

import argparse
import functools
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import sass
from workloads import CASES, Case, check, make_input, variant

import ptokit
from ptokit import ir
from ptokit.backends.cuda import codegen, nvrtc, occupancy
from ptokit.backends.device import CPU
from ptokit.selection import planner
from ptokit.selection.plans import WHOLE_ROWS, Best, Job, Plan, Problem
from ptokit.selection.targets.cuda.sizes import blocks_per_processor

sys.path.append(str(Path(__file__).parents[1] / "tests"))

PROCESSORS, ARCHITECTURE = 132, 90
TOP_K = [case for case in CASES if case.call in ("topk", "smallest")]
KINDS = ("cases", "shapes", "dtypes", "skewed")


class Assembled(NamedTuple):
    registers: int
    spilled_bytes: int
    blocks: int  # On a multiprocessor.
    loop: tuple[int, int] | None


class Counts(NamedTuple):
    """The last two are None for a route that loads a row whole: it has no reading loop, and splits no row."""

    launches: int
    reads: float
    registers: int
    spilled_bytes: int
    blocks: int
    planned_blocks: int | None
    instructions: float | None

    def misses(self) -> list[str]:
        met = {
            "launches": self.launches <= 2,
            "reads": self.reads <= 1.25,
            "registers": self.registers <= 64 and not self.spilled_bytes,
            "occupancy": self.planned_blocks in (None, self.blocks),
            "instructions": self.instructions is None or self.instructions <= 8,
        }
        return [target for target, is_met in met.items() if not is_met]


@functools.cache
def assembled(program: ir.Program) -> Assembled:
    code = codegen.generate(program, reports=False)
    compiled = nvrtc.compile_source(code.source, ARCHITECTURE)
    registers = int(re.findall(r"Used (\d+) registers", compiled.log)[0])
    spilled = sum(map(int, re.findall(r"(\d+) bytes (?:spill stores|stack frame)", compiled.log)))
    blocks = occupancy.resident_blocks(code.threads, code.shared_bytes, registers)
    return Assembled(registers, spilled, blocks, sass.reading_loop(sass.disassembled(compiled.cubin)))


def emulated_reads(plan: Plan, job: Job) -> float:
    from support import emulator  # type: ignore[import-not-found]
    from support.emulator.routes import run_on_gpu  # type: ignore[import-not-found]

    with emulator.emulated() as driver:
        driver.sanitizer = emulator.host.COUNTING
        address = run_on_gpu(plan, job)
        return float(driver.bytes_read[max(at for at in driver.bytes_read if at <= address)] / job.x.nbytes)


def count(case: Case) -> tuple[Plan, Counts]:
    (rows, n), one_row = case.shape, case._replace(shape=(1, case.shape[1]))
    x, goal = make_input(one_row, seed=0), Best(case.k, case.call == "topk")
    plan: Any = planner.choose(Problem(goal, 1, rows, n, x.dtype, PROCESSORS, "cuda")).plan
    job = Job(goal, np.empty((1, 1, case.k), x.dtype), np.empty((1, 1, case.k), np.int64), x[None], WHOLE_ROWS)
    reads = emulated_reads(plan, job)
    check(one_row, x, ptokit.Selection(job.values[0], job.indices[0]))
    plan.run(recording := CPU.record(launching=False), job)
    kernels = [assembled(step.kernel.bind(*step.arguments, **step.constants)[0]) for step in recording.launches]
    first, planned, instructions = kernels[0], None, None
    if hasattr(plan, "span"):
        assert first.loop, "the reading loop has no 16-byte loads"
        planned, instructions = blocks_per_processor(plan.tuning), first.loop[0] * x.itemsize / first.loop[1]
    registers, spilled = max(kernel.registers for kernel in kernels), sum(kernel.spilled_bytes for kernel in kernels)
    return plan, Counts(len(kernels), reads, registers, spilled, first.blocks, planned, instructions)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS[:1], help="the cases, or their neighbours")
    missed = 0
    print(f"{'':52} {'route':11} launches reads registers spills blocks/planned instructions")
    for case in (variant(case, kind) for kind in parser.parse_args(argv).kinds for case in TOP_K):
        plan, counts = count(case)
        instructions = "-" if counts.instructions is None else f"{counts.instructions:.2f}"
        print(
            f"{case.describe():52} {type(plan).__name__:11} {counts.launches:8} {counts.reads:5.2f}",
            f"{counts.registers:9} {counts.spilled_bytes:6} {counts.blocks:6}/{counts.planned_blocks or '-':<7}",
            f"{instructions:>12}",
            *(f"MISSES {target}" for target in counts.misses()),
            flush=True,
        )
        missed += bool(counts.misses())
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
