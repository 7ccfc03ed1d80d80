"""Race the operators on a GPU against torch, and against FlashInfer and CUB where they can be imported.

Each answer is checked, and then timed twice: from Python, and replayed from a CUDA graph, which leaves out the host's
share. Without a GPU, this prints what can be measured without one.
"""

import argparse
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from gpu_rivals import RIVALS, Call
from torch.utils.benchmark import Timer
from workloads import CASES, Case, check, make_input, ours

import ptokit
import ptokit.numpy

GPU_CASES = (*CASES[1:10], *CASES[14:])


def seconds(call: Call, least: float) -> float:
    """The timer waits for the GPU by itself."""
    return float(Timer("call()", globals={"call": call}).blocked_autorange(min_run_time=least).median)


def timings(call: Call, in_graph: bool, least: float) -> Iterator[tuple[str, float]]:
    yield "call", seconds(call, least)
    if in_graph:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            call()
        yield "graph", seconds(graph.replay, least)


def checked_values(case: Case, host: Any, x: torch.Tensor) -> torch.Tensor:
    for _ in range(3):  # The last takes the short path, as the timed calls do.
        result = ours(case, x)
    if case.call == "quantile":
        check(case, host, result.cpu().numpy())
        return result
    bits = result.values.view(getattr(torch, f"int{8 * host.itemsize}")).cpu().numpy()
    check(case, host, ptokit.Selection(bits.view(host.dtype), result.indices.cpu().numpy()))
    return result.values


def race(case: Case, device: str, least: float, rivals: Sequence[str]) -> Iterator[tuple[str, str, float]]:
    """Prints the times, and gives for each rival and way of calling how many times faster ptokit is."""
    host, raw = make_input(case, seed=0), f"int{8 * np.dtype(case.dtype).itemsize}"
    x = torch.from_numpy(host.view(raw)).view(getattr(torch, case.dtype)).to(device)
    values, copy = checked_values(case, host, x), torch.empty_like(x)
    mine = dict(timings(lambda: ours(case, x), x.is_cuda, least))
    print(f"{case.describe()}: a copy takes {1e6 * seconds(lambda: copy.copy_(x), least):.1f} µs")
    print(f"  {'ptokit':11}", *(f"{way} {1e6 * time:9.1f} µs{'':9}" for way, time in mine.items()))
    for name in rivals:
        rival, notes = RIVALS[name], []
        try:
            with mock.patch.dict(os.environ, rival.environment):
                if (call := rival.prepare(case, x)) is None:
                    continue
                found = call()[0] if rival.sorts else call()[0].sort(descending=True).values
                if not (torch.allclose if case.call == "quantile" else torch.equal)(found, values):
                    notes.append("(its values are wrong)")
                for way, time in timings(call, x.is_cuda, least):
                    notes.append(f"{way} {1e6 * time:9.1f} µs {time / mine[way]:7.2f}×")
                    yield name, way, time / mine[way]
        except Exception as error:  # It is missing, or cannot do this case or be captured. The others still run.
            notes.append(f"stopped: {type(error).__name__}: {error}".splitlines()[0])
        print(f"  {name:11}", *notes, flush=True)


def counts() -> int:
    """Each loads a driver of its own, and so takes a process."""
    scripts = [Path(__file__).with_name(name) for name in ("gpu_host.py", "gpu_counts.py")]
    return max(abs(subprocess.call([sys.executable, script])) for script in scripts)


def main(argv: Sequence[str] | None = None, cases: Sequence[Case] = GPU_CASES) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seconds", type=float, default=0.3, help="the least time to spend on each figure")
    parser.add_argument("--rivals", nargs="+", choices=RIVALS, default=list(RIVALS))
    options = parser.parse_args(argv)
    if options.device.startswith("cuda"):
        if not torch.cuda.is_available():
            print("torch finds no GPU, so nothing is raced", flush=True)
            return counts()
        torch.cuda.set_device(torch.device(options.device).index or 0)  # Graphs and the timer use the current one.
        print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    ratios = defaultdict(list)
    for case in cases:
        for name, way, ratio in race(case, options.device, options.seconds, options.rivals):
            ratios[name, way].append(ratio)
    for (name, way), found in ratios.items():
        mean = statistics.geometric_mean(found)
        print(f"{way}: geometric mean {mean:.2f}× {name} over {len(found)} cases, worst {min(found):.2f}×")
    return 0


if __name__ == "__main__":
    sys.exit(main())
