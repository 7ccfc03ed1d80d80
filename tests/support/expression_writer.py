"""Seeded random kernels of tile expressions and views, each with the same lines as NumPy code.

The lines use only what means the same on arrays as on tiles, so one text serves both. Floats hold small whole
numbers and halves, so that the order of a sum cannot show.
"""

import random
import runpy
import types
from typing import NamedTuple

import numpy as np

import ptokit.lang as pto

TYPES = ("float32", "float32", "int32", "int32", "int16", "float16", "uint8", "uint32", "int64", "float64")


class Value(NamedTuple):
    text: str
    tall: bool  # Whether it has the rows of the input, or one.
    wide: bool


class Writer:
    def __init__(self, seed, dtypes=TYPES):
        self.random = random.Random(seed)
        self.dtype = np.dtype(self.random.choice(dtypes))
        self.capacity = self.random.choice((2, 5, 8, 16)), self.random.choice((3, 16, 40, 64, 130))
        self.shape = tuple(self.random.randint(2, side) for side in self.capacity)
        self.names, self.lines, self.count = [], [], 0

    def number(self):
        return self.random.choice(("1", "2", "3", "n", "(n + 1)"))

    def tile(self, depth):
        if depth == 0:
            return self.random.choice(self.names)
        choices = (self.binary, self.binary, self.scalar, self.unary, self.where, self.reduced, self.window, self.other)
        return self.random.choice(choices)(depth - 1)

    def whole(self, depth):
        value = self.tile(depth)
        return value if value.tall and value.wide else Value(f"({value.text} + a)", True, True)

    def combined(self, template, *parts):
        text = template.format(*(part.text for part in parts))
        return Value(text, any(part.tall for part in parts), any(part.wide for part in parts))

    def binary(self, depth):
        templates = ["({} + {})", "({} - {})", "pto.maximum({}, {})", "pto.minimum({}, {})", "({} * ({} % 3))"]
        if self.dtype.kind != "f":
            templates += ["({} & {})", "({} | {})", "({} ^ {})", "({} >> ({} & 3))", "({} // (({} & 3) + 1))"]
        return self.combined(self.random.choice(templates), self.tile(depth), self.tile(depth))

    def scalar(self, depth):
        templates = ["({} + N)", "(N - {})", "({} - N)", "pto.maximum(N, {})", "pto.minimum({}, N)"]
        templates += ["({} / 2)", "({} * 0.5)"] if self.dtype.kind == "f" else ["({} << 1)", "(N ^ {})", "({} // N)"]
        return self.combined(self.random.choice(templates).replace("N", self.number()), self.tile(depth))

    def unary(self, depth):
        templates = ["(-{})", "abs({})", "{}.copy()", *["(~{})"] * (self.dtype.kind != "f")]
        return self.combined(self.random.choice(templates), self.tile(depth))

    def mask(self, depth):
        kind, test = self.random.random(), self.random.choice(("<", "<=", "==", "!=", ">=", ">"))
        if depth and kind < 0.4:
            template = self.random.choice(("({} & {})", "({} | ~{})", "({} ^ {})"))
            return self.combined(template, self.mask(depth - 1), self.mask(depth - 1))
        if kind < 0.7:
            template = self.random.choice((f"({{}} {test} {self.number()})", f"({self.number()} {test} {{}})"))
            return self.combined(template, self.tile(depth))
        return self.combined(f"({{}} {test} {{}})", self.tile(depth), self.tile(0))

    def where(self, depth):
        if self.random.random() < 0.5:
            return self.combined("pto.where({}, {}, {})", self.mask(depth), self.tile(depth), self.tile(0))
        template = self.random.choice(("pto.where({}, {}, 2)", "pto.where({}, n, {})", "({}.astype(T) + {})"))
        return self.combined(template, self.mask(depth), self.tile(depth))

    def reduced(self, depth):
        axis = self.random.randrange(2)
        if self.random.random() < 0.3:
            value, template = self.mask(depth), "{}.sum({}, keepdims=True).astype(T)"
        else:
            value = self.tile(depth)
            templates = ("{}.max({}, keepdims=True)", "{}.min({}, keepdims=True)", "({} % 4).sum({}, keepdims=True)")
            template = self.random.choice(templates) + ".astype(T)"
        return Value(template.format(value.text, axis), value.tall and axis == 1, value.wide and axis == 0)

    def window(self, depth):
        text = self.whole(depth).text
        row, col = Value(f"{text}[n - 1 : n, :]", False, True), Value(f"{text}[:, 1:2]", True, False)
        return self.random.choice((row, col, Value(f"{text}[1:2, n - 1 : n]", False, False)))

    def other(self, depth):
        value, signed = self.tile(depth), f"np.int{8 * self.dtype.itemsize}"
        templates = ("({} % 4).cumsum(1).astype(T)", "({} % 4).cumsum(0).astype(T)", "({}.T + 1).T")
        templates += (f"{{}}.view({signed}).view(T)", "({} % 8).astype(np.float32).astype(T)")
        return self.combined(self.random.choice(templates), value)

    def statement(self, indent, depth):
        kind, name = self.random.random(), self.random.choice("cd")
        # Each result is brought back among small numbers, and is a new array.
        value = f"({self.whole(self.random.randint(1, 2)).text} % 16)"
        if depth and kind < 0.3:
            self.count += 1
            heads = (f"for i{self.count} in range(n):", "if n == 1:", "if n > 1:")
            self.lines.append(indent + self.random.choice(heads))
            for _ in range(self.random.randint(1, 2)):
                self.statement(indent + "    ", depth - 1)
        elif kind < 0.6:
            self.lines.append(f"{indent}{name} = {value}")
        elif kind < 0.7:
            self.lines.append(f"{indent}c, d = d, {self.random.choice(('c', value))}")
        elif kind < 0.8:
            self.lines.append(f"{indent}{name} {self.random.choice(('+=', '-='))} {self.tile(1).text} % 4")
        elif kind < 0.9:
            part = self.random.choice(("[1:2, :]", "[:, n - 1 :]", "[: n - 1, 1:]"))
            self.lines.append(f"{indent}{name}{part} = {self.random.choice((value + part, self.number()))}")
        else:
            self.lines.append(f"{indent}{name} = (a, b)[n & 1] + (c if n == 1 else d) % 4")

    def source(self):
        self.names = [Value(name, True, True) for name in "abcd"]
        view = self.random.choice(("x[1]", "y.T", "flat.reshape(x.shape)[1]", "x.reshape(-1, x.shape[2])[:rows]"))
        self.lines = [
            "def case(out: pto.Tensor, x: pto.Tensor, y: pto.Tensor, flat: pto.Tensor, n: int):",
            f"    T, rows = np.{self.dtype}, x.shape[1]",
            f"    a, b = pto.load(x[0], {self.capacity}), pto.load({view}, {self.capacity})",
            "    c, d = a + b, b + 1",
        ]
        for _ in range(self.random.randint(2, 4)):
            self.statement("    ", 2)
        self.lines += ["    pto.store(out[0], c)", "    pto.store(out[1].T, d.T)"]
        return "\n".join(self.lines) + "\n"

    def arguments(self):
        numbers = np.random.default_rng(self.random.getrandbits(32))
        shapes = ((2, *self.shape), self.shape[::-1], 2 * self.shape[0] * self.shape[1])
        inputs = [numbers.integers(0, 8, shape).astype(self.dtype) for shape in shapes]
        return [np.zeros((2, *self.shape), self.dtype), *inputs, self.random.randint(1, 2)]


def _store(view, tile):
    view[...] = tile


_ON_ARRAYS = types.SimpleNamespace(
    Tensor=None,
    load=lambda view, shape: view.copy(),
    store=_store,
    where=np.where,
    maximum=np.maximum,
    minimum=np.minimum,
)


def check(writer, directory, *launches):
    """Run a kernel in each way, and compare it with its lines as NumPy code."""
    source, (out, *inputs) = writer.source(), writer.arguments()
    (path := directory / "case.py").write_text(source)
    expected = out.copy()
    runpy.run_path(str(path), {"np": np, "pto": _ON_ARRAYS})["case"](expected, *inputs)
    kernel = pto.kernel(runpy.run_path(str(path), {"np": np, "pto": pto})["case"])
    for launch in launches:
        kernel.run(got := out.copy(), *inputs, **launch)
        assert np.array_equal(got, expected), f"{launch}\n{source}"
