"""The simulator: runs a kernel's IR on NumPy references, and checks it."""

import numpy as np

from ptokit import ir
from ptokit.backends.sim import scalars
from ptokit.backends.sim.generate import generate
from ptokit.dtypes import is_float
from ptokit.errors import Fault, KernelError


class _Data:
    replacing = False

    def __init__(self, array, tile=None):
        self.array, self.tile, self.dtype = array, tile, array.dtype
        self.rows, self.cols = array.shape
        self.defined = np.zeros(array.shape, bool) if tile else None

    def _get(self, index):
        if self.tile and not self.defined[index].all():
            raise Fault(f"reads elements of {self.tile.name} that were never written; write them first")
        return self.array[index].copy()

    def _set(self, index, values):
        assert values.dtype == self.dtype, (values.dtype, self.dtype)
        self.array[index] = values
        if self.tile:
            self.settle()
            self.defined[index] = True

    def settle(self):
        if self.replacing:
            self.defined[...] = self.replacing = False

    def _box(self, rows, cols, at):
        assert at[0] + rows <= self.array.shape[0] and at[1] + cols <= self.array.shape[1]
        return slice(at[0], at[0] + rows), slice(at[1], at[1] + cols)

    def read(self, rows=None, cols=None, at=(0, 0)):
        return self._get(self._box(self.rows if rows is None else rows, self.cols if cols is None else cols, at))

    def write(self, values, at=(0, 0)):
        self._set(self._box(*values.shape, at), values)

    def take(self, rows, cols):
        return self._get((rows, cols))

    def put(self, rows, cols, values):
        self._set((rows, cols), values)


class _Tensor:
    def __init__(self, array):
        self.array, self.shape = array, array.shape

    def view(self, core, origin, axes, rows, cols):
        index = [slice(start, start + 1) for start in origin]
        for axis, length in zip(axes, (rows, cols), strict=True):
            if axis is not None:
                index[axis] = slice(origin[axis], origin[axis] + length)
        box = self.array[(*index, ...)]
        strides = [0 if axis is None else box.strides[axis] for axis in axes]
        return _Data(np.lib.stride_tricks.as_strided(box, (rows, cols), strides))


class _Core:
    def declare(self, statement):
        return _Data(np.zeros(statement.tile.shape, statement.tile.dtype), statement.tile)

    def call(self, site, *operands):
        for at in site.replaced:
            operands[at].replacing = True
        try:
            site.form.reference(**dict(zip(site.names, operands, strict=False)), **site.options)
        except Fault as fault:
            raise KernelError(f"{site.form.name}: {fault}", site.statement.location) from None
        for at in site.replaced:
            operands[at].settle()

    def read(self, site, data, row, col):
        try:
            value = data.read(1, 1, (row, col))[0, 0]
        except Fault as fault:
            raise KernelError(str(fault), site.statement.location) from None
        return float(value) if is_float(data.dtype) else value.item()

    def write(self, site, data, row, col, value):
        data.write(scalars.element(value, data.dtype).reshape(1, 1), (row, col))

    def out_of_steps(self, loop):
        raise KernelError("the kernel passed its step limit", loop.location)


def load(program: ir.Program, step_limit: int = 10**8) -> ir.Launch:
    run, _ = generate(program, False)

    def launch(cores, *arguments):
        values = [_Tensor(value) if isinstance(value, np.ndarray) else value for value in arguments]
        runs = [run(_Core(), number, cores, step_limit, *values) for number in range(cores)]
        sent = None
        with np.errstate(all="ignore"):
            while True:
                waiting = []
                for core in runs:
                    try:
                        waiting.append(core.send(sent))
                    except StopIteration:
                        continue
                if not waiting:
                    return
                sent, barrier = waiting[0]
                if len(waiting) < cores:
                    raise KernelError("deadlock: some core never reaches this SYNCALL", barrier.location)

    return launch
