"""An instruction's SVG: a panel for each form, drawn from what its reference was recorded doing."""

from collections import defaultdict
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np

from ptokit import float4
from ptokit.dtypes import FLOAT4S, Array
from ptokit.isa.examples import RECORD
from ptokit.reference.example import call_text
from ptokit.reference.recording import Recorded, record
from ptokit.reference.samples import Setup
from reference_site.influence import Cell, influence

# In pixels. A character of the 12-pixel monospace font is at most _CHARACTER wide.
_CHARACTER, _CELL_HEIGHT, _LABEL, _GAP, _ARROW, _INPUTS_WIDTH = 7.4, 24, 18, 14, 56, 400
_COLUMNS, _RECORD_COLUMNS = 8, 5
# Classes: k kept or untouched, r read, c a cause of the outlined cell, w written, o outline, a arrow, n notes.
_STYLE = (
    "svg{--b:#fff;--t:#1f2328;--n:#59636e;--k:#f1f3f5;--r:#dcebfb;--c:#84b9f2;--w:#fde3b8}"
    "@media(prefers-color-scheme:dark){"
    "svg{--b:#1e2129;--t:#f0f3f6;--n:#aab2bd;--k:#2c303a;--r:#263c57;--c:#2a68b5;--w:#6b4a14}}"
    "text{font:12px monospace;fill:var(--t)}g text{text-anchor:middle}.n{fill:var(--n)}rect{fill:var(--b)}"
    ".k{fill:var(--k)}.r{fill:var(--r)}.c{fill:var(--c)}.w{fill:var(--w)}.o,.a{fill:none;stroke:var(--t)}"
    ".o{stroke-width:2}"
)
_KEY = {"r": "read", "c": "decides the outlined cell", "w": "written", "k": "untouched"}


class Grid(NamedTuple):
    """An operand as drawn. A cell's class is its fill, followed by `o` if it is outlined."""

    label: str
    texts: list[list[str]]
    classes: list[list[str]]
    cropped: bool = False

    @property
    def pitch(self) -> int:
        return max(30, _text_width(max((text for row in self.texts for text in row), key=len)) + 10)

    @property
    def width(self) -> int:
        return max(self.pitch * len(self.texts[0]) + 12 * self.cropped, _text_width(self.label))

    @property
    def height(self) -> int:
        return _LABEL + _CELL_HEIGHT * len(self.texts)


class Panel(NamedTuple):
    title: str
    inputs: list[Grid]
    outputs: list[Grid]


def panel_of(setup: Setup) -> Panel:
    recorded = record(setup)
    written = {name: data for name, data in recorded.items() if data.was_written.any()}
    focus, causes = _focus(setup, recorded, next(iter(written))) if written else (None, set())
    inputs, outputs = [], []
    unchanged = {part.name for part in setup.form.operands if part.default is not None} - setup.form.example.keys()
    for name in (operand.name for operand in setup.form.operands):
        if name in setup.scalars and name in unchanged:
            continue
        if name in setup.scalars:
            inputs.append(Grid(name, [[_text(setup.scalars[name])]], [["c" if Cell(name) in causes else "r"]]))
        elif name in recorded and (name not in written or recorded[name].was_read.any()):
            inputs.append(_input(name, recorded[name], causes))
        if name in written:
            outputs.append(_output(name, written[name], focus))
    return Panel(call_text(setup), inputs, outputs)


def _shown(data: Recorded) -> Array:
    """The row and column of each cell that is drawn, laid out as it is drawn."""
    positions: Array = np.argwhere(np.ones(data.cells.shape))
    columns = _RECORD_COLUMNS if data.cells.dtype == RECORD else _COLUMNS
    return positions.reshape(len(data.cells) * data.sample.given.runs, -1, 2)[:, :columns]


def _flagged(name: str, data: Recorded, flags: Array) -> list[Cell]:
    chosen = data.sample.per_cell(flags)
    return [Cell(name, row, col) for row, col in _shown(data).reshape(-1, 2).tolist() if chosen[row, col]]


def _focus(setup: Setup, recorded: dict[str, Recorded], result: str) -> tuple[Cell, set[Cell]]:
    """The written cell that depends on the most inputs, and those inputs."""
    read = [cell for name, data in recorded.items() for cell in _flagged(name, data, data.was_read)]
    effects = {cell: influence(setup, cell, recorded[result]) for cell in (*read, *map(Cell, setup.scalars))}
    causes = {
        cell: {source for source, changed in effects.items() if changed[cell.row, cell.col]}
        for cell in _flagged(result, recorded[result], recorded[result].was_written)
    }
    focus = max(causes, key=lambda cell: (len(causes[cell]), -abs(cell.col - 1), -cell.row))
    return focus, causes[focus]


def _input(name: str, data: Recorded, causes: set[Cell]) -> Grid:
    classes = dict.fromkeys(_flagged(name, data, data.was_read), "r") | dict.fromkeys(causes, "c")
    return _grid(name, data, data.sample.cells_of(data.before), data.was_filled, classes)


def _output(name: str, data: Recorded, focus: Cell | None) -> Grid:
    classes = {cell: "wo" if cell == focus else "w" for cell in _flagged(name, data, data.was_written)}
    return _grid(name, data, data.cells, data.was_filled | data.was_written, classes)


def _grid(name: str, data: Recorded, cells: Array, defined: Array, classes: dict[Cell, str]) -> Grid:
    shown, known = _shown(data).tolist(), data.sample.per_cell(defined)
    return Grid(
        name + (" bits" if data.sample.given.bits else " records" if cells.dtype == RECORD else ""),
        [[_cell_text(cells[row, col]) if known[row, col] else "" for row, col in line] for line in shown],
        [[classes.get(Cell(name, row, col), "k") for row, col in line] for line in shown],
        cropped=len(shown) * len(shown[0]) < cells.size,
    )


def _cell_text(cell: Any) -> str:
    if cell.dtype in FLOAT4S:
        return "|".join(map(_text, float4.unpack(np.array([cell])).tolist()))
    return _text(cell.item())


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return f"{_text(value[0])}:{value[1]}"
    return f"{round(value, 2):g}" if isinstance(value, float) else str(value)


def _text_width(text: str) -> int:
    return int(len(text) * _CHARACTER) + 1


class _Canvas:
    """Shapes of one class share a path, which keeps the file small."""

    def __init__(self) -> None:
        self.paths: dict[str, str] = defaultdict(str)
        self.labels: list[str] = []
        self.numbers: list[str] = []
        self.width = 0

    def label(self, x: int, y: int, text: str, note: bool = True) -> None:
        style = 'class="n"' if note else 'style="font-weight:700"'
        self.labels.append(f'<text x="{x}" y="{y + 12}" {style}>{escape(text)}</text>')
        self.width = max(self.width, x + _text_width(text))

    def box(self, kind: str, x: int, y: int, width: int, height: int) -> None:
        self.paths[kind] += f"M{x} {y}h{width}v{height}h-{width}z"
        self.width = max(self.width, x + width)

    def grid(self, grid: Grid, left: int, top: int) -> None:
        self.label(left, top, grid.label)
        for row, (texts, classes) in enumerate(zip(grid.texts, grid.classes, strict=True)):
            y = top + _LABEL + row * _CELL_HEIGHT
            for col, (text, kinds) in enumerate(zip(texts, classes, strict=True)):
                x = left + col * grid.pitch
                for kind in kinds:
                    self.box(kind, x, y, grid.pitch - 2, _CELL_HEIGHT - 2)
                if text:
                    self.numbers.append(f'<text x="{x + grid.pitch // 2 - 1}" y="{y + 15}">{text}</text>')
            if grid.cropped:
                self.label(left + len(texts) * grid.pitch + 2, y + 3, "…")

    def flow(self, grids: Sequence[Grid], places: Sequence[tuple[int, int]], left: int, top: int) -> None:
        for grid, (x, y) in zip(grids, places, strict=True):
            self.grid(grid, left + x, top + y)

    def panel(self, panel: Panel, top: int) -> int:
        """Returns where it ends."""
        self.label(_GAP, top, panel.title, note=False)
        top += _LABEL + 6
        inputs, width, in_height = _arranged(panel.inputs, _INPUTS_WIDTH)
        outputs, _, out_height = _arranged(panel.outputs, 0)
        height = max(in_height, out_height)
        self.flow(panel.inputs, inputs, _GAP, top + (height - in_height) // 2)
        self.flow(panel.outputs, outputs, _GAP + width + _ARROW, top + (height - out_height) // 2)
        if outputs:
            self.paths["a"] += f"M{_GAP + width + 12} {top + (height + _LABEL) // 2}h{_ARROW - 26}m-6-5l6 5-6 5"
        return top + height

    def key(self, top: int) -> None:
        x = _GAP
        for kind, meaning in _KEY.items():
            if kind in self.paths:
                self.box(kind, x, top + 2, 12, 12)
                self.label(x + 17, top, meaning)
                x += 17 + _text_width(meaning) + _GAP


def _arranged(grids: Sequence[Grid], limit: int) -> tuple[list[tuple[int, int]], int, int]:
    """Places for the grids, in lines of about `limit` pixels, and the width and height that they take."""
    places, x, y, width, height = [], 0, 0, 0, 0
    for grid in grids:
        if x and x + grid.width > limit:
            x, y = 0, height + _GAP // 2
        places.append((x, y))
        width, height, x = max(width, x + grid.width), max(height, y + grid.height), x + grid.width + _GAP
    return places, width, height


def svg_of(setups: Sequence[Setup]) -> str:
    return svg_of_panels([panel_of(setup) for setup in setups])


def svg_of_panels(panels: Sequence[Panel]) -> str:
    canvas, top = _Canvas(), _GAP - 4
    for panel in panels:
        top = canvas.panel(panel, top) + _GAP + 4
    canvas.key(top - 6)
    width, height = canvas.width + _GAP, top + _LABEL
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">',
        f'<style>{_STYLE}</style><rect width="100%" height="100%" rx="6"/>',
        *(f'<path class="{kind}" d="{canvas.paths[kind]}"/>' for kind in (*_KEY, "o", "a") if kind in canvas.paths),
        "".join(canvas.labels),
        f"<g>{''.join(canvas.numbers)}</g></svg>\n",
    ]
    return "\n".join(lines)
