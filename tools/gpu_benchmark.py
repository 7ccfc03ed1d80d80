"""Race the operators against torch on a GPU. Each answer is checked before it is timed.

A call is timed twice: from Python, and replayed from a CUDA graph, which leaves out the host's share.
"""

import argparse
import statistics
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils.benchmark import Timer

import ptokit


class Case(NamedTuple):
    use: str
    operator: str
    k: int
    shape: tuple[int, int]
    make: Callable[[Any], Any] = torch.Tensor.normal_
    largest: bool = True


def _clustered(x: Any) -> Any:
    return (x.view(torch.int32).random_(1 << 10) | 0x3F80_0000).view(torch.float32)


CASES = (
    Case("LLM sampling", "topk", 50, (8, 128256)),
    Case("LLM sampling, batched", "topk", 256, (64, 151936), lambda x: x.normal_().bfloat16()),
    Case("Sparse-attention indexer", "topk", 2048, (64, 65536)),
    Case("The same, clustered", "topk", 2048, (16, 262144), _clustered),
    Case("Expert routing", "topk", 8, (4096, 256)),
    Case("Nearest neighbours", "topk", 100, (16, 1_000_000), torch.Tensor.uniform_, largest=False),
    Case("Nearly a sort", "topk", 1000, (4800, 1024)),
    Case("Pruning threshold", "kthvalue", (1 << 25) // 10, (1, 1 << 25)),
    Case("Row medians", "kthvalue", 2048, (1024, 4096)),
)


def seconds(call: Callable[[], object], least: float) -> float:
    """The timer waits for the GPU by itself."""
    return float(Timer("call()", globals={"call": call}).blocked_autorange(min_run_time=least).median)


def replayed(call: Callable[[], object]) -> Callable[[], object]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    return graph.replay  # type: ignore[no-any-return]


def race(case: Case, device: str, least: float) -> list[float]:
    """Prints a line, and returns how many times faster than torch each way of calling is."""
    x = case.make(torch.empty(case.shape, device=device))
    is_topk = case.operator == "topk"
    options = {"largest": case.largest} if is_topk else {}
    calls = [
        lambda library=library: getattr(library, case.operator)(x, case.k, **options) for library in (ptokit, torch)
    ]
    order = x.sort(descending=is_topk and case.largest, stable=True)
    wanted = (part[:, : case.k] if is_topk else part[:, case.k - 1] for part in order)
    if not all(map(torch.equal, calls[0](), wanted)):
        raise SystemExit(f"{case.use}: ptokit's answer differs from a stable sort's")
    copy = torch.empty_like(x)
    line, ratios = f"{case.use:26} copy {1e6 * seconds(lambda: copy.copy_(x), least):8.1f} µs", []
    for way in ("call", "graph") if x.is_cuda else ("call",):
        ours, theirs = (seconds(replayed(call) if way == "graph" else call, least) for call in calls)
        ratios.append(theirs / ours)
        line += f" | {way} {1e6 * ours:8.1f} µs, torch {1e6 * theirs:8.1f} µs, {ratios[-1]:5.2f}×"
    print(line, flush=True)
    return ratios


def main(argv: Sequence[str] | None = None, cases: Sequence[Case] = CASES) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seconds", type=float, default=0.3, help="the least time to spend on each figure")
    options = parser.parse_args(argv)
    if options.device.startswith("cuda"):
        if not torch.cuda.is_available():
            parser.error("torch finds no GPU")
        print(torch.cuda.get_device_name(options.device), "with torch", torch.__version__)
    torch.manual_seed(0)
    ratios = [race(case, options.device, options.seconds) for case in cases]
    for way, column in zip(("call", "graph"), zip(*ratios, strict=True), strict=False):
        print(f"{way}: geometric mean {statistics.geometric_mean(column):.2f}× torch, worst {min(column):.2f}×")


if __name__ == "__main__":
    main()
