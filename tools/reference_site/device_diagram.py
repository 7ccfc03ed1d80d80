"""The SVG of an instruction between devices: each device's memory before its example runs, and after."""

import numpy as np

from ptokit.dtypes import Array
from ptokit.reference.controls import control_program
from ptokit.reference.example import names_after
from reference_site.diagram import Grid, Panel, svg_of_panels


def _grids(name: str, values: Array, marked: Array, kind: str) -> list[Grid]:
    return [
        Grid(f"{name} on device {device}", own.astype(str).tolist(), np.where(marks, kind, "k").tolist())
        for device, (own, marks) in enumerate(zip(values, marked, strict=True))
    ]


def device_svg(name: str) -> str:
    """An element of src counts as read if changing it changes dst."""
    program = control_program(name)
    names, _ = names_after(program)
    src, dst, flags = names["src"], names["dst"], names["flags"]
    was_read = np.zeros(src.shape, bool)
    for position in np.ndindex(src.shape):
        changed, result = src.copy(), np.zeros_like(dst)
        changed[position] += 1
        names["example"].run(result, changed, np.zeros_like(flags), devices=len(src), backend="sim")
        was_read[position] = (result != dst).any()
    outputs = _grids("dst", dst, dst != 0, "w")
    if flags.any():
        outputs += _grids("flags", flags[:, None], flags[:, None] != 0, "w")
    line = next(line for line in program.splitlines() if f"pto.{name}(" in line)
    return svg_of_panels([Panel(line.strip().replace("pto.", ""), _grids("src", src, was_read, "r"), outputs)])
