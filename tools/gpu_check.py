"""Check the CUDA back end on a real GPU: conformance vectors, tests, compute-sanitizer and the benchmark.

Each stage has a time limit, and together they make ten minutes. The status is 0 only if every stage ran and passed.
"""

import argparse
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ptokit.backends.cuda import CudaError, driver, nvrtc

ROOT = Path(__file__).resolve().parents[1]
_WORKERS = min(os.cpu_count() or 1, 12)  # Compiling is most of the work. Each worker holds a context on the GPU.
_PYTEST = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "gpu")
# Libraries probe the driver with calls that fail, and ptokit checks its own. Python may take long to reach the GPU.
_SANITIZER = ("compute-sanitizer", "--error-exitcode=1", "--report-api-errors=no", "--launch-timeout=0")
SANITIZED = (
    *("test_every_primitive", "test_generated_code_with_full_sized_tiles", "test_faults", "test_the_sample_misses"),
    *("test_a_long_row_is_counted_in_segments", "test_axes_shapes_and_kinds_of_q"),
)


class Stage(NamedTuple):
    """Its commands run side by side. `missing` says why it cannot run."""

    name: str
    seconds: float
    commands: Sequence[Sequence[str]]
    missing: str | None = None


def _conformance(vectors: Path | None, folder: Path) -> Stage:
    if vectors is None:
        return Stage("conformance", 0, (), "give the specification's vectors with --vectors")
    cases = json.loads(vectors.read_bytes())
    shares = [folder / f"cases{worker}.json" for worker in range(min(_WORKERS, len(cases)))]
    for worker, share in enumerate(shares):
        share.write_text(json.dumps(cases[worker :: len(shares)]))
    return Stage(
        "conformance", 120, [(sys.executable, "tools/conformance.py", str(s), "--backend", "cuda") for s in shares]
    )


def stages(vectors: Path | None, folder: Path) -> list[Stage]:
    chosen = "tests/backends/cuda", "-k", " or ".join(SANITIZED)
    sanitizers = [(*_SANITIZER, "--tool", tool, *_PYTEST, *chosen) for tool in ("memcheck", "racecheck", "synccheck")]
    missing = (
        None if shutil.which("compute-sanitizer") else "compute-sanitizer, of the CUDA toolkit, is not on the PATH"
    )
    return [
        _conformance(vectors, folder),
        Stage("tests", 240, [(*_PYTEST, "tests/backends/cuda", "-n", str(_WORKERS))]),
        Stage("compute-sanitizer", 120, sanitizers, missing),
        # The other rivals spend minutes compiling themselves.
        Stage("benchmark", 120, [(sys.executable, "benchmarks/gpu.py", "--rivals", "torch")]),
    ]


def outcome(stage: Stage) -> str:
    if stage.missing:
        return f"skipped: {stage.missing}"
    deadline = time.monotonic() + stage.seconds
    running = [subprocess.Popen(command, cwd=ROOT, start_new_session=True) for command in stage.commands]
    try:
        statuses = [process.wait(max(deadline - time.monotonic(), 0)) for process in running]
    except subprocess.TimeoutExpired:
        return f"failed: not done in {stage.seconds} s; what was compiled is cached, so a second run gets further"
    finally:
        for process in running:
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
    return "failed" if any(statuses) else "passed"


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vectors", type=Path, help="the JSON file that tools/conformance.py takes")
    options = parser.parse_args(argv)
    try:
        driver.start()
        nvrtc.version()
    except CudaError as error:
        print(f"skipped: {error}")
        return 1
    if subprocess.call([sys.executable, "-c", "import torch; exit(not torch.cuda.is_available())"]):
        print("skipped: the tests of the operators and the benchmark need a CUDA build of torch")
        return 1
    with tempfile.TemporaryDirectory() as folder:
        try:
            planned = stages(options.vectors, Path(folder))
        except (OSError, ValueError) as error:
            parser.error(f"cannot read {options.vectors}: {error}")
        outcomes = {stage.name: outcome(stage) for stage in planned}
    for name, result in outcomes.items():
        print(f"{name}: {result}")
    return int(set(outcomes.values()) != {"passed"})


if __name__ == "__main__":
    sys.exit(main())
