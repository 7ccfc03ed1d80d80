"""Random automatic kernels with loops, branches and early exits, which the scheduler must keep free of races.

The same source also runs as ordinary Python on NumPy, which knows nothing of the IR or of addresses.
"""

import linecache
import os
import random
import types

import numpy as np
import pytest

import ptokit.lang as pto

COLS, ROWS = 32, 12
# Only seven of these fit a2a3, so tiles must share bytes and some loops cannot be double-buffered.
LARGE = (1, 6144)


class Source:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.shape = self.random.choice([(1, COLS), LARGE])
        self.lines = ["def kernel(out: pto.Tensor, a: pto.Tensor, n: int):", " s = n"]
        self.names = 0
        tiles = [self.new_tile(" ", []) for _ in range(2)]
        self.block(" ", tiles, [], 3)
        self.lines += [f" pto.TSTORE(out[{row}:{row + 1}], {tile})" for row, tile in enumerate(tiles)]

    def name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def row(self, counters):
        terms = [str(self.random.randrange(3)), *self.random.sample(counters, min(len(counters), 2))]
        start = self.random.choice([" + ".join(terms), terms[-1], f"{ROWS - 1} - {terms[-1]}", f"s % {ROWS}"])
        return f"{start}:{start} + 1"

    def new_tile(self, indent, counters):
        tile = self.name("t")
        self.lines += [
            f"{indent}{tile} = pto.Tile(np.int32, {self.shape})",
            f"{indent}{tile}.set_valid(1, {COLS})",
            f"{indent}pto.TLOAD({tile}, a[{self.row(counters)}])",
        ]
        return tile

    def block(self, indent, tiles, counters, depth):
        pick = self.random.choice
        for _ in range(self.random.randint(2, 5)):
            x, y, z = (pick(tiles[-3:]) for _ in range(3))
            kind = pick(["step"] * 5 + ["tile"] + ["for", "for", "while", "if", "exit"] * (depth > 0))
            test = pick([f"(s + {pick([*counters, 1])}) % {pick([2, 3])} == 0"] * 3 + ["n > 0", "n == 1"])
            if kind == "tile":
                tiles = [*tiles[:2], *tiles[2:][-1:], self.new_tile(indent, counters)]
            elif kind == "step":
                self.lines.append(indent + self.step(x, y, z, self.row(counters)))
            elif kind == "exit":
                self.lines += [
                    f"{indent}if {test}:",
                    f"{indent} {pick(['break', 'continue']) if counters else 'return'}",
                ]
            elif kind == "if":
                for heading in (f"if {test}:", "else:")[: pick([1, 2])]:
                    self.lines.append(indent + heading)
                    self.block(indent + " ", tiles, counters, depth - 1)
            else:
                i, bound = self.name("i"), pick(["n", "n", "s % 4", "3", "1"])
                loops = {
                    "for": [pick([f"for {i} in range({bound}):", f"for {i} in range({bound}, 0, -1):"])],
                    "while": [f"{i} = 0", f"while {i} < {bound}:", f" {i} += 1"],
                }
                self.lines += [indent + line for line in loops[kind]]
                self.block(indent + " ", tiles, [*counters, i], depth - 1)

    def step(self, x, y, z, row):
        steps = {
            f"pto.TLOAD({x}, a[{row}])": 4,
            f"pto.TLOAD({x}, out[{row}])": 2,
            f"pto.TSTORE(out[{row}], {x})": 5,
            f"pto.TSTORE(out[{row}], {x}, atomic=pto.AtomicType.AtomicAdd)": 1,
            f"pto.TADD({x}, {y}, {z})": 5,
            f"pto.TCI({x}, s)": 1,
            f"s = ({x}[0, 3] + s) % 1000": 0.5,
            f"{x}[0, 5] = s": 0.5,
            f"out[s % {ROWS}, 3] = s": 0.5,
            f"s = out[s % {ROWS}, 3] % 1000": 0.5,
            "pto.SYNCALL()": 0.2,
        }
        return self.random.choices(list(steps), list(steps.values()))[0]

    def function(self, language):
        text = "\n".join(self.lines) + "\n"
        name = f"<random kernel {hash(text)}>"
        linecache.cache[name] = (len(text), None, text.splitlines(True), name)
        namespace = {"pto": language, "np": np, "__name__": __name__}
        exec(compile(text, name, "exec"), namespace)
        return namespace["kernel"]


class PlainTile(np.ndarray):
    def set_valid(self, rows, cols):
        pass

    def __getitem__(self, index):
        return int(np.asarray(self)[index])


PLAIN = types.SimpleNamespace(
    Tensor=None,
    AtomicType=pto.AtomicType,
    Tile=lambda dtype, shape: np.zeros((1, COLS), dtype).view(PlainTile),
    TLOAD=np.copyto,
    TSTORE=lambda dst, src, atomic=None: np.copyto(dst, dst + np.asarray(src) if atomic else src),
    TADD=lambda dst, a, b: np.add(a, b, out=dst),
    TCI=lambda dst, start: np.copyto(dst, np.arange(COLS, dtype=np.int32) + int(start)),
    SYNCALL=lambda: None,
)


@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(int(os.environ.get("PTOKIT_RANDOM_SCHEDULES", 48))))
def test_scheduled_kernel_runs_clean_and_computes_what_python_does(seed):
    source = Source(seed)
    kernel, plain = pto.kernel(source.function(pto)), source.function(PLAIN)
    a = np.random.default_rng(seed).integers(0, 100, (ROWS, COLS), np.int32)
    target = ("a5", "a2a3", "a2a3", None)[seed % 4]
    for n in (0, 1, 4):
        expected, out = a[::-1].copy(), a[::-1].copy()
        plain(expected, a, n)
        kernel.run(out, a, n, backend="sim", target=target)
        np.testing.assert_array_equal(out, expected, err_msg="\n".join(source.lines))
