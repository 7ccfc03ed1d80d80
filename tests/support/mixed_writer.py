"""Random automatic kernels that use both the cube and the vector unit."""

import random
import runpy

import numpy as np

import ptokit.lang as pto


class Writer:
    """`a`, `b` and `c` are float32 tiles of n × n, which stay small. `first` and `last` are rows of the tensors."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.side = self.random.choice((16, 24, 32, 33))
        self.n = self.random.choice((self.side, self.side - 1, self.side // 2 + 1, 3))
        self.is_full = seed % 4 == 3  # Then the extents are known when compiling, and a5's rings may lie on the chip.
        if self.is_full:
            self.side = self.n = self.random.choice((32, 64))
        self.factor = self.random.choice(("np.float16", "np.float32"))
        # Most kernels get few kinds of statement, since one awkward one is enough to stop sharing or pipelining.
        kinds = [self.reduce, self.across, self.scalar, self.memory, self.jump, self.window, self.explicit, self.mask]
        self.kinds = [
            self.product,
            self.product,
            self.arithmetic,
            *self.random.sample(kinds, self.random.randint(1, 3)),
        ]
        self.lines, self.loops = [], []

    def pick(self, *choices):
        return self.random.choice(choices)

    def tile(self):
        return self.pick(*"abc")

    def index(self):
        return self.pick(
            "0", "1", *(f"({loop} + 1) % 3" for loop in self.loops), *(f"{loop} % 3" for loop in self.loops)
        )

    def loaded(self, tensor=None):
        return f"pto.load({tensor or self.pick('x', 'x', 'out')}[{self.index()}]{self.pick('', '', '.T')}, shape)"

    def operand(self, is_left=False):
        loaded = f"pto.load(w[{self.index()}], shape)"
        turned = loaded if is_left and self.factor == "np.float32" else f"{loaded}.T"  # a2a3 has a limit on that.
        return self.pick(loaded, turned, f"{self.tile()}.astype(w.dtype)", f"{self.tile()}.astype(w.dtype)")

    def product(self):
        product = f"{self.operand(is_left=True)} @ {self.operand()}"
        if self.random.random() < 0.4:
            product = f"(tamed({product})).astype(w.dtype) @ {self.operand()}"
        return [f"{self.tile()} = tamed({product}{self.pick('', f' + {self.tile()}', f' * {self.tile()}')})"]

    def arithmetic(self):
        other = self.pick(self.tile(), self.loaded("x"), "0.5", *self.loops)
        return [self.pick(f"{self.tile()} = tamed({self.tile()} * {other})", f"{self.tile()} += {other}")]

    def reduce(self):
        return [
            f"{self.tile()} = tamed({self.tile()} - {self.tile()}.{self.pick('sum', 'max')}(axis={self.pick(0, 1, 1)}))"
        ]

    def across(self):
        other = self.pick(f"{self.tile()}.T", f"{self.tile()}.cumsum(axis=1)", "pto.load(x[0, 1], side)")
        return [f"{self.tile()} = tamed({self.tile()} + {other})"]

    def mask(self):
        if self.pick(True, False):
            return ["t = pto.full_like(a, 0)", f"pto.TTRI(t, {self.index()} - 1)", f"{self.tile()} += t"]
        return [f"{self.tile()} = pto.where({self.pick('pto.arange_like(a) < 2', 'a > b')}, {self.tile()}, 1.0)"]

    def scalar(self):
        value = self.pick(f"{self.tile()}[n - 1, 1]", f"{self.tile()}.max()", f"out[{self.index()}, n - 1, 0]")
        return self.pick(
            [f"{self.tile()} = tamed({self.tile()} + {value})"],
            [f"if {value} > 0:", f"    {self.product()[0]}"],
            [f"k = int(abs({value}) * 4) % 3", f"a = tamed({self.operand(is_left=True)} @ pto.load(w[k], shape))"],
        )

    def memory(self):
        place = f"out[{self.index()}]"
        return self.pick(
            [f"pto.store({place}{self.pick('', '.T')}, {self.tile()})"],
            [f"pto.store({place}, pto.load(w[0], shape) @ {self.operand()})"],
            [f"{self.tile()} = tamed({self.loaded('out')})"],
            [f"{self.tile()} = tamed(pto.load(out[{self.index()}], shape) @ {self.loaded('x')})"],
            [f"pto.store(out[{self.index()}, 1:], {self.tile()}[: n - 1])"],
        )

    def jump(self):
        if not self.loops:
            return ["if n == 2:", "    return"]
        return [f"if {self.pick(f'{self.loops[-1]} == 1', 'a[0, 0] > 1')}:", f"    {self.pick('break', 'continue')}"]

    def window(self):
        part = self.pick("[1:3]", "[:, 1:3]", "[:2]", "[:, :2]")
        return [f"{self.tile()}{part} = {self.tile()}{part} + 1"]

    def explicit(self):
        return [f"{self.tile()} = tamed(by_moves({self.tile()}, {self.tile()}, {self.pick(False, True)}))"]

    def statement(self, depth):
        if depth and self.random.random() < 0.45:
            loop, is_loop = f"j{len(self.loops)}", self.random.random() < 0.75
            heading = f"for {loop} in range({self.pick('rounds', 'rounds', 'rounds - 4', '5, 0, -2')}):"
            condition = f"if {self.index()} + rounds == 5:"
            self.loops += [loop] * is_loop
            body = [f"    {line}" for _ in range(self.random.randint(1, 4)) for line in self.statement(depth - 1)]
            del self.loops[len(self.loops) - is_loop :]
            return [heading if is_loop else condition, *body]
        return self.pick(*self.kinds)()

    def round_trip(self):
        """A loop that can be pipelined, unless the statements around its two products stand in the way."""
        self.loops.append("i")
        sent = self.pick(self.loaded("x"), f"tamed(pto.load(w[i % 3], shape) @ pto.load(w[0], shape)) * {self.tile()}")
        body = [f"sent = {sent}", *self.statement(1), "answer = sent.astype(w.dtype) @ pto.load(w[i % 3], shape)"]
        body += [*self.statement(0), self.pick("c = tamed(c * sent + answer)", "pto.store(out[i % 3], answer + a)")]
        self.loops.pop()
        return [
            f"for i in range({self.pick('rounds', '1, rounds - 3', '7, 0, -2')}):",
            *(f"    {line}" for line in body),
        ]

    def source(self):
        lines = [f"shape, side, n = ({self.side}, {self.side}), {self.side}, x.shape[1]"]
        lines += ["a, b, c = pto.load(x[0], shape), pto.load(x[1], shape), pto.load(x[2], shape)", *self.product()]
        if self.random.random() < 0.5:
            self.kinds = self.kinds[2:]
            lines += self.round_trip()
        else:
            lines += [line for _ in range(self.random.randint(1, 3)) for line in self.statement(2)]
        lines += [f"pto.store(out[{3 + at}], {name})" for at, name in enumerate("abc")]
        whole = f"[:, :{self.side}, :{self.side}]"
        lines[:0] = [f"out, x, w = out{whole}, x{whole}, w{whole}"] * self.is_full
        heading = "def case(out: pto.Tensor, x: pto.Tensor, w: pto.Tensor, rounds: int):\n"
        return heading + "".join(f"    {line}\n" for line in lines)

    def arguments(self):
        numbers = np.random.default_rng(self.random.getrandbits(32))
        out, x, w = (numbers.standard_normal((count, self.n, self.n), np.float32) for count in (6, 3, 3))
        return out, x, w.astype(self.factor.removeprefix("np.")), self.random.randint(4, 5)


def tamed(tile):
    return tile / (abs(tile) * 0.25 + 1)


def _moved(tile, loc):
    moved = pto.Tile(tile.dtype, tile.shape, loc=loc)
    moved.set_valid(tile.valid_rows, tile.valid_cols)
    pto.TMOV(moved, tile)
    return moved


def by_moves(left, right, relu):
    """A product in the instructions' own spelling."""
    total, result = pto.Tile(np.float32, left.shape, loc=pto.TileType.Acc), pto.Tile(np.float32, left.shape)
    total.set_valid(left.valid_rows, right.valid_cols)
    result.set_valid(left.valid_rows, right.valid_cols)
    left, right = _moved(left, pto.TileType.Mat), _moved(right, pto.TileType.Mat)
    pto.TMATMUL(total, _moved(left, pto.TileType.Left), _moved(right, pto.TileType.Right))
    pto.TMOV(result, total, relu=pto.ReluPreMode.NormalRelu if relu else pto.ReluPreMode.NoRelu)
    return result


def check(writer, directory, *targets):
    """The split kernel gives the bits of the unsplit one, and the simulator finds no fault in it."""
    source, (out, *inputs) = writer.source(), writer.arguments()
    (path := directory / "case.py").write_text(source, encoding="utf-8")
    kernel = pto.kernel(runpy.run_path(str(path), {"np": np, "pto": pto, "tamed": tamed, "by_moves": by_moves})["case"])
    kernel.run(expected := out.copy(), *inputs, backend="sim", checks=False)
    for target in targets:
        kernel.run(got := out.copy(), *inputs, backend="sim", target=target)
        assert got.tobytes() == expected.tobytes(), f"{target}\n{source}"
    return kernel, (out, *inputs)
