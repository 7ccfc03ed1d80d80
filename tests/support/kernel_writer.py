"""Writes the source of a random kernel, and keeps track of which tiles hold what.

The body runs once for each `item`, shared out among the cores, and each item has its own slice of every tensor.
"""

import contextlib
import copy
import dataclasses
import enum
import math
from typing import Any, NamedTuple

import numpy as np

from ptokit import ir
from ptokit.dtypes import BOOL, F64, I64, U64, is_float, name_of
from ptokit.errors import Fault
from ptokit.isa import INSTRUCTIONS
from ptokit.isa.binding import bind
from ptokit.isa.model import Access, Kind
from ptokit.isa.tiles import new_tile
from support import values

WIDTHS = (1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 40, 63, 64, 65, 100, 128, 200)


class Argument(NamedTuple):
    """A view or a scalar: its source text, and what the front end would make of it."""

    text: str
    value: Any


@dataclasses.dataclass(eq=False)
class Held:
    """A declared tile and its valid region."""

    value: ir.Tile
    rows: int
    cols: int

    @property
    def text(self):
        return self.value.name

    @property
    def dtype(self):
        return self.value.dtype

    @property
    def region(self):
        return self.rows, self.cols


def _spelling(option):
    return option.text if isinstance(option, Held) else f"pto.{option}" if isinstance(option, enum.Enum) else option


class Writer:
    """Every method raises Fault if the target or the instruction refuses what was drawn."""

    def __init__(self, rng, target, items, dtypes):
        self.rng, self.target, self.items, self.dtypes = rng, target, items, dtypes
        self.lines, self.indent = [], "        "
        self.parameters = {}
        self.tolerances = {}  # In ulps, for the tensors that receive an approximate result.
        self.stored = []  # The tensors that receive an exact tile.
        self.pool = []  # Tiles whose whole valid region is defined, with the same bits on every back end.
        self.unread = []  # Those of them that hold a result that nothing has used yet.
        self.outer = []  # Those of the pool that were declared outside the present branch or loop.
        self.forms = []
        self.sizes = {}
        self.usual_region = self.new_region()

    # Drawing.

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, options):
        options = list(options)
        return options[self.rng.integers(len(options))]

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def new_region(self):
        return self.pick((1, 1, 2, 3, 5, 9, 17)), self.pick(WIDTHS)

    def region(self):
        """Mostly that of the latest result, so that chains fuse."""
        if self.pool and self.chance(0.7):
            return self.pool[-1].region
        return self.usual_region if self.chance(0.7) else self.new_region()

    def dtype(self, allowed):
        recent = [held.dtype for held in self.pool if held.dtype in allowed]
        return recent[-1] if recent and self.chance(0.75) else self.pick(allowed)

    # Text.

    def emit(self, line):
        self.lines.append(self.indent + line)

    def parameter(self, stem, value):
        name = f"{stem}{len(self.parameters)}"
        self.parameters[name] = value
        return name

    def size(self, number):
        """The same number is always spelt the same way: as a literal, or as one run-time parameter."""
        if number not in self.sizes:
            self.sizes[number] = self.parameter("n", int(number)) if self.chance(0.5) else str(number)
        return self.sizes[number]

    def integer(self, number):
        text = self.size(number)
        return Argument(text, ir.variable(text, I64) if text in self.parameters else int(number))

    @contextlib.contextmanager
    def attempt(self):
        """Take back everything written inside, if it is refused."""
        saved = {name: copy.copy(value) for name, value in vars(self).items() if name != "rng"}
        try:
            yield
        except Fault:
            vars(self).update(saved)

    @contextlib.contextmanager
    def block(self, heading):
        """A branch or a loop. It may overwrite outer tiles, and its own end with it."""
        enclosing, indent, self.outer = self.outer, self.indent, list(self.pool)
        self.emit(heading)
        self.indent += "    "
        self.emit("pass")
        yield
        self.store_unread(keep=self.outer)
        self.pool, self.outer, self.indent = list(self.outer), enclosing, indent

    # Operands.

    def tensor(self, make):
        """A view of this item's slice of a new tensor. `make` gives one item's contents."""
        array = np.stack([make() for _ in range(self.items)])
        name = self.parameter("t", array)
        bounds = ", ".join(f":{self.size(side)}" for side in array.shape[1:])
        return Argument(f"{name}[item, {bounds}]", ir.Tensor(name, array.dtype, array.ndim - 1, 0).whole())

    def any_values(self, dtype, shape):
        return lambda: values.mixed(self.rng, dtype, shape)

    def declare(self, dtype, rows, cols, shape=None, **options):
        if shape is None:
            shape = max(rows + self.pick((0, 0, 1, 3)), 1), max(cols + self.pick((0, 0, 1, 8, 29)), 1)
            if self.target:
                boxed = options.get("loc", ir.TileType.Vec) is not ir.TileType.Vec
                shape = shape[0] + boxed * (-shape[0] % 32), shape[1] + -shape[1] % 32
            elif not options and self.chance(0.08):
                options["layout"] = ir.BLayout.ColMajor
        if 0 in shape:
            raise Fault("a tile cannot be empty")
        tile = new_tile(dtype, shape, self.target, **options)
        tile.name = f"x{len(self.lines)}"
        keywords = "".join(f", {name}={_spelling(value)}" for name, value in options.items())
        self.emit(f"{tile.name} = pto.Tile(TYPES[{name_of(dtype)!r}], {shape}{keywords})")
        held = Held(tile, *shape)
        self.set_valid(held, rows, cols)
        return held

    def set_valid(self, held, rows, cols):
        if held.region != (rows, cols):
            held.rows, held.cols = rows, cols
            self.emit(f"{held.text}.set_valid({self.size(rows)}, {self.size(cols)})")

    def loaded(self, make, shape=None, loc=ir.TileType.Vec, **options):
        """A new tile with chosen contents. It stays out of the pool, so nothing overwrites it later."""
        view = self.tensor(make)
        dtype, (_, rows, cols) = view.value.dtype, self.parameters[view.value.name].shape
        if loc is ir.TileType.Vec:
            held = self.declare(dtype, rows, cols, shape, **options)
        else:
            shape = (1, max(cols + -cols % 32, 32)) if loc in (ir.TileType.Bias, ir.TileType.Scaling) else shape
            held = self.declare(dtype, rows, cols, shape, loc=ir.TileType.Mat, **options)
        self.write("TLOAD", held, view)
        if held.value.loc is loc:
            return held
        moved = self.declare(dtype, rows, cols, held.value.shape, loc=loc)
        self.write("TMOV", moved, held)
        return moved

    def source(self, dtype, rows, cols, or_larger=False):
        fitting = [
            held
            for held in self.pool
            if held.dtype == dtype
            and (held.rows >= rows and held.cols >= cols if or_larger else held.region == (rows, cols))
        ]
        if fitting and self.chance(0.7):
            return fitting[-1] if self.chance(0.6) else self.pick(fitting)
        if or_larger and self.chance(0.15):
            rows, cols = rows + self.between(0, 2), cols + self.between(0, 9)
        held = self.loaded(self.any_values(dtype, (rows, cols)))
        self.pool.append(held)
        return held

    def result(self, dtype, rows, cols):
        """A tile to write: a new one, or one that is in use."""
        fitting = [held for held in self.pool if held.dtype == dtype and held.region == (rows, cols)]
        return self.pick(fitting) if fitting and self.chance(0.4) else self.declare(dtype, rows, cols)

    def scalar(self, dtype):
        """A constant, a parameter, a value that depends on the item, or an element of a tile."""
        tiles = [held for held in self.pool if held.dtype == dtype and held.rows and held.cols]
        kind = F64 if is_float(dtype) else dtype if dtype in (U64, BOOL) else I64
        if tiles and self.chance(0.2):
            held = self.pick(tiles)
            position = f"{self.between(0, held.rows - 1)}, {self.between(0, held.cols - 1)}"
            return Argument(f"{held.text}[{position}]", ir.variable("element", kind))
        if self.chance(0.15):
            return Argument(f"item * {self.between(-3, 3)} + {self.between(0, 9)}", ir.variable("item", I64))
        element = values.mixed(self.rng, dtype, 1)
        if self.chance(0.5):
            bits = int(element.view(f"u{dtype.itemsize}")[0])
            return Argument(f"from_bits({bits:#x}, {dtype.name!r})", element[0])
        with np.errstate(invalid="ignore"):
            number = element.astype(F64 if is_float(dtype) else I64).item()
        name = self.parameter("s", number * 1.0000001 if is_float(dtype) else number)
        return Argument(name, ir.variable(name, F64 if is_float(dtype) else I64))

    def option(self, option):
        if option.type is bool:
            return self.chance(0.5)
        return self.pick(option.type) if isinstance(option.type, enum.EnumType) else option.default

    # Instructions.

    def write(self, name, *operands, **options):
        """Emit a call if the front end would accept it, and give the form that it means."""
        given = {key: value.value if isinstance(value, Held) else value for key, value in options.items()}
        form, _ = bind(INSTRUCTIONS[name], [operand.value for operand in operands], given, self.target)
        spelt = [f"{key}={_spelling(value)}" for key, value in options.items()]
        self.emit(f"pto.{name}({', '.join([operand.text for operand in operands] + spelt)})")
        self.forms.append(form)
        return form

    def call(self, form, dtype, region, *, or_larger=False, private=(), **given):
        """Emit a form, drawing each argument that is not given. Results join the pool unless they are `private`."""
        approximate = dtype in form.ulps
        for operand in sorted(form.operands, key=lambda operand: operand.access is Access.WRITE):
            if operand.name in given:
                continue
            if operand.kind is Kind.SCALAR:
                like = given.get(operand.like)
                fixed = dtype if operand.like else operand.dtype
                given[operand.name] = self.scalar(like.dtype if isinstance(like, Held) else fixed)
            elif operand.access is Access.WRITE:
                given[operand.name] = (self.declare if approximate else self.result)(dtype, *region)
            else:
                given[operand.name] = self.source(dtype, *region, or_larger and operand.access is Access.READ)
        operands = [given[operand.name] for operand in form.operands]
        options = {option.name: given.get(option.name, self.option(option)) for option in form.options}
        if form.scratch and self.chance(0.1):
            bound = {part.name: operand.value for part, operand in zip(form.operands, operands, strict=True)}
            scratch_type, shape = form.scratch(**bound, **options)
            options["tmp"] = self.declare(scratch_type, *shape, shape)
        if self.write(form.name, *operands, **options) is not form:
            raise Fault("the arguments mean another form")
        self.unread = [held for held in self.unread if held not in operands]
        for operand, held in zip(form.operands, operands, strict=True):
            if isinstance(held, Held) and operand.access.writes and operand.name not in private:
                self.keep(held, math.ceil(2 * form.ulps[dtype]) if approximate else 0)
        return given

    def keep(self, held, tolerance=0):
        if tolerance or held.value.loc is not ir.TileType.Vec or self.chance(0.25):
            self.store(held, tolerance)
        elif held.dtype in INSTRUCTIONS["TSTORE"][0].types[self.target]:
            self.unread.append(held)
        else:
            raise Fault("the target cannot store this type")
        if not tolerance and held.value.loc is ir.TileType.Vec:
            self.pool = [*(other for other in self.pool if other is not held), held]

    def store(self, held, tolerance=0):
        view = self.tensor(lambda: np.zeros(held.region, held.dtype))
        self.write("TSTORE", view, held)
        if tolerance:
            self.tolerances[view.value.name] = tolerance
        else:
            self.stored.append(view.value.name)

    def store_unread(self, keep=()):
        for held in self.unread:
            if held not in keep:
                self.store(held)
        self.unread = [held for held in self.unread if held in keep]

    def store_fronts(self, held, length):
        """Store the front of each row. `length` is source text in terms of `row`."""
        name = self.tensor(lambda: np.zeros(held.region, held.dtype)).value.name
        front = self.declare(held.dtype, 1, held.cols, loc=ir.TileType.Vec)
        bind(INSTRUCTIONS["TEXTRACT"], [front.value, held.value, 0, 0], {}, self.target)
        self.emit(f"for row in range({self.size(held.rows)}):")
        self.emit(f"    length = {length}")
        self.emit(f"    {front.text}.set_valid(1, length)")
        self.emit(f"    pto.TEXTRACT({front.text}, {held.text}, row, 0)")
        self.emit(f"    pto.TSTORE({name}[item, row : row + 1, :length], {front.text})")
