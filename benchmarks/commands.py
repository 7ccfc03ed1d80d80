"""The selection commands beside the one-liners that they replace, each as a whole process. Prints Markdown.

python benchmarks/commands.py [--millions 20] [--repeats 2] [--only WORD] [--directory DIR]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# The files are written by another process, since a child's peak memory starts at that of its parent.
WRITE = """
import ml_dtypes, numpy as np, pyarrow as pa, pyarrow.parquet as pq, safetensors.numpy
random = np.random.default_rng(0)
x = random.standard_normal({n}, np.float32)
np.savez("stored.npz", x=x)
np.savez_compressed("compressed.npz", x=x)
safetensors.numpy.save_file({{"x": x.astype(ml_dtypes.bfloat16)}}, "model.safetensors")
took = pa.array(random.lognormal(15, 1, x.size).astype("m8[ns]"), mask=random.random(x.size) < 0.1)
pq.write_table(pa.table({{"x": x.astype(float), "took": took}}), "log.parquet")
"""
NUMPY, PANDAS = "import numpy as np; x = np.load('{}')['x']; ", "import pandas as pd; x = pd.read_parquet"
POLARS = "import polars as pl; x = pl.scan_parquet('log.parquet'); "
TORCH = "from safetensors.torch import load_file; x = load_file('model.safetensors')['x']; "
# Each command, and its rivals by name.
CASES = {
    "quantile stored.npz -q 0.5,0.99": {"NumPy": NUMPY.format("stored.npz") + "print(np.quantile(x, [0.5, 0.99]))"},
    "topk compressed.npz -k 100": {"NumPy": NUMPY.format("compressed.npz") + "print(x.argpartition(-100)[-100:])"},
    "median model.safetensors": {"torch": TORCH + "print(x.median(0))"},
    "quantile log.parquet --name took -q 0.5,0.99": {
        "pandas": PANDAS + "('log.parquet', columns=['took']).took; print(x.quantile([0.5, 0.99]))",
        "polars": POLARS + "print(x.select(a=pl.median('took'), b=pl.quantile('took', 0.99, 'linear')).collect())",
    },
    "topk log.parquet --name x -k 100": {
        "pandas": PANDAS + "('log.parquet', columns=['x']).x; print(x.nlargest(100))",
        "polars": POLARS + "print(x.select('x').with_row_index().top_k(100, by='x').collect())",
    },
}


def measured(arguments, directory, repeats):
    """The least time, and the peak memory."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *arguments], cwd=directory, stdout=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        times.append(time.perf_counter() - start)
        assert not process.returncode, arguments
    return f"{min(times):.2f} s, {usage.ru_maxrss / (2**20 if sys.platform == 'darwin' else 2**10):.0f} MiB"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--millions", type=float, default=20, help="of elements in each array")
    parser.add_argument("--repeats", type=int, default=2, help="the first run of a command may compile")
    parser.add_argument("--only", default="", help="run the commands that have this word")
    parser.add_argument("--directory", type=Path, help="keep the files here, and use them again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        directory = options.directory or Path(scratch)
        if not (directory / "log.parquet").exists():
            measured(["-c", WRITE.format(n=int(options.millions * 1e6))], directory, 1)
        print(f"`ptokit --version`: {measured(['-m', 'ptokit', '--version'], directory, options.repeats)}\n")
        print("| Command | ptokit | One-liner |\n| --- | --- | --- |")
        for command, rivals in CASES.items():
            if options.only in command:
                ours = measured(["-m", "ptokit", *command.split()], directory, options.repeats)
                theirs = (
                    f"{name} {measured(['-c', code], directory, options.repeats)}" for name, code in rivals.items()
                )
                print(f"| `{command}` | {ours} | {'; '.join(theirs)} |", flush=True)


if __name__ == "__main__":
    main()
