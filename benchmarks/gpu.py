"""Race the operators against torch on a GPU. Each answer is checked before it is timed.

A call is timed twice: from Python, and replayed from a CUDA graph, which leaves out the host's share.
"""

import argparse
import statistics
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch.utils.benchmark import Timer
from workloads import CASES, Case, check, make_input, ours

import ptokit

GPU_CASES = CASES[1:10]


def seconds(call: Callable[[], object], least: float) -> float:
    """The timer waits for the GPU by itself."""
    return float(Timer("call()", globals={"call": call}).blocked_autorange(min_run_time=least).median)


def replayed(call: Callable[[], object]) -> Callable[[], object]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    return graph.replay  # type: ignore[no-any-return]


def by_torch(case: Case, x: torch.Tensor) -> object:
    return x.kthvalue(case.k) if case.call == "kthvalue" else x.topk(case.k, largest=case.call == "topk")


def race(case: Case, device: str, least: float) -> list[float]:
    """Prints a line, and returns how many times faster than torch each way of calling is."""
    host, raw = make_input(case, seed=0), f"int{8 * np.dtype(case.dtype).itemsize}"
    x = torch.from_numpy(host.view(raw)).view(getattr(torch, case.dtype)).to(device)
    values, indices = ours(case, x)
    check(
        case,
        host,
        ptokit.Selection(values.view(getattr(torch, raw)).cpu().numpy().view(host.dtype), indices.cpu().numpy()),
    )
    calls = [lambda: ours(case, x), lambda: by_torch(case, x)]
    copy = torch.empty_like(x)
    line, ratios = f"{case.use:26} copy {1e6 * seconds(lambda: copy.copy_(x), least):8.1f} µs", []
    for way in ("call", "graph") if x.is_cuda else ("call",):
        mine, theirs = (seconds(replayed(call) if way == "graph" else call, least) for call in calls)
        ratios.append(theirs / mine)
        line += f" | {way} {1e6 * mine:8.1f} µs, torch {1e6 * theirs:8.1f} µs, {ratios[-1]:5.2f}×"
    print(line, flush=True)
    return ratios


def main(argv: Sequence[str] | None = None, cases: Sequence[Case] = GPU_CASES) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seconds", type=float, default=0.3, help="the least time to spend on each figure")
    options = parser.parse_args(argv)
    if options.device.startswith("cuda"):
        if not torch.cuda.is_available():
            parser.error("torch finds no GPU")
        print(torch.cuda.get_device_name(options.device), "with torch", torch.__version__)
    ratios = [race(case, options.device, options.seconds) for case in cases]
    for way, column in zip(("call", "graph"), zip(*ratios, strict=True), strict=False):
        print(f"{way}: geometric mean {statistics.geometric_mean(column):.2f}× torch, worst {min(column):.2f}×")


if __name__ == "__main__":
    main()
