"""Places in global memory as C++."""

from __future__ import annotations

import dataclasses

from ptokit import ir
from ptokit.backends.ascend.devices import peers_of
from ptokit.backends.ascend.expressions import Scalars
from ptokit.backends.ascend.groups import Fifos
from ptokit.backends.ascend.text import Names
from ptokit.passes.ascend.limits import line_stride
from ptokit.passes.known_values import Known


def _offset(view: ir.View, *position: ir.Expr) -> ir.Expr:
    """Of an element of a C-ordered tensor, by default the view's first."""
    index, offset = list(view.origin), ir.ZERO
    if isinstance(view.tensor, ir.Distributed):
        index[0] = ir.ZERO
    for side, (axis, at) in enumerate(zip(view.axes, position, strict=False)):
        if axis is not None:
            index[axis] += at * view.step(side)
    for axis, at in enumerate(index):
        offset = offset * view.tensor.extent(axis) + at
    return offset


class Pointers:
    def __init__(self, names: Names, scalars: Scalars, fifos: Fifos, fixed: Known) -> None:
        self._names, self._scalars, self._fifos, self._fixed = names, scalars, fifos, fixed

    def _as_laid_out(self, view: ir.View) -> ir.View:
        """The left or right half of a ring's entry has the other half between its rows."""
        if not isinstance(entry := view.tensor, ir.Entry):
            return view
        return view._replace(tensor=dataclasses.replace(entry, shape=(entry.shape[0], self._fifos.pitch(entry))))

    def offset(self, view: ir.View, *position: ir.Expr) -> ir.Expr:
        return ir.substitute(_offset(view, *position), self._fixed)

    def pointer(self, view: ir.View, *position: ir.Expr) -> str:
        name = self._names[view.tensor]
        if isinstance(view.tensor, ir.Entry):
            return self._scalars.added_to(f"{name}.data()", self.offset(self._as_laid_out(view), *position))
        return self._scalars.added_to(self.start(view), self.offset(view, *position))

    def start(self, view: ir.View) -> str:
        """The address of the view's tensor, on the view's device."""
        name, device = self._names[view.tensor], ir.device_of(view)
        if device is ir.DEVICE_ID:
            return name
        return f"on_device({name}, {self._names[peers_of(view.tensor)]}, {self._scalars.text(device)})"

    def stride(self, view: ir.View, by_columns: bool) -> ir.Expr:
        return ir.substitute(line_stride(self._as_laid_out(view), by_columns), self._fixed)
