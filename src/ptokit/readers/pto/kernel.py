"""A kernel from a .pto file."""

from __future__ import annotations

import functools
import inspect
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from ptokit import ir
from ptokit.dtypes import BOOL, bit_width, is_float
from ptokit.errors import KernelError, Location
from ptokit.float_mode import in_default_float_mode
from ptokit.isa.targets import TARGETS
from ptokit.lang.arguments import Role, checked
from ptokit.lang.kernel import Kernel
from ptokit.readers import CannotCheck
from ptokit.readers.pto import literals
from ptokit.readers.pto.entries import Entry
from ptokit.readers.pto.translation import Parameter, parameters_of, translate

if TYPE_CHECKING:
    from ptokit.backends.sim import Profile

_USUAL_TARGET = "a2a3"  # The assembler's, for a file that names none.
# The simulator words its mends for Python.
_REWORDINGS = (
    (
        r"(pto\.(?:set|wait)_flag)\(pto\.Pipe\.(\w+), pto\.Pipe\.(\w+), (\w+)\)",
        r"\1[<PIPE_\2>, <PIPE_\3>, <EVENT_ID\4>]",
    ),
    (r"EVENT_IDid", "EVENT_IDn"),
    (r"pto\.pipe_barrier\(pto\.Pipe\.(\w+)\)", r"pto.barrier <PIPE_\1>"),
    (r", or pass the earlier one's event as wait=", ""),
    (r"\bset_valid\b", "pto.set_validshape"),
    (r"TASSIGN (them|the two) addresses", r"give \1 addresses"),
    (r"pto\.SYNCALL\([\w.]*\)", "pto.syncall"),
    (r"pto\.core_id\(\)", "pto.get_block_idx"),
    (r"pto\.subcore_id\(\)", "pto.get_subblock_idx"),
)


@contextmanager
def _in_the_files_words() -> Iterator[None]:
    try:
        yield
    except KernelError as error:
        message = functools.reduce(lambda text, change: re.sub(change[0], change[1], text), _REWORDINGS, error.message)
        raise KernelError(message, error.location, error.related) from None


def _role(parameter: Parameter) -> Role:
    if parameter.is_pointer or parameter.is_optional:
        return Role.TENSOR if parameter.is_pointer else Role.CONST
    return Role.FLOAT if is_float(parameter.dtype) else Role.INT


class TextKernel(Kernel):
    """It takes an array for each pointer and a number for each scalar. `target=None` means the file's."""

    def __init__(self, entry: Entry, by_device: frozenset[str] = frozenset()) -> None:
        """`by_device` names the scalars that take a tuple, with a number for each device."""

        def function() -> None:
            """A kernel from a .pto file."""

        function.__name__ = function.__qualname__ = literals.identifier(entry.name)
        super().__init__(function, entry.is_manual)
        self.location = Location(entry.file, entry.roots[0].line, function.__name__)
        self._entry, self._parameters = entry, parameters_of(entry)
        self._unexportable: KernelError | None = None
        self._by_device, self._variants = by_device, {by_device: self}
        self.roles = {part.name: Role.CONST if part.name in by_device else _role(part) for part in self._parameters}
        make = functools.partial(inspect.Parameter, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
        self.signature = inspect.Signature(
            [make(part.name, default=None) if part.is_optional else make(part.name) for part in self._parameters]
        )

    @property
    def has_flags(self) -> bool:
        """Whether the flags are the file's. If not, ptokit inserts its own."""
        return self._entry.has_flags

    def parameter_names(self, target: str | None = None) -> list[str]:
        """Those that need an argument."""
        return [parameter.name for parameter in self._parameters if not parameter.is_optional]

    def run(self, *args: Any, target: str | None = None, **kwargs: Any) -> None:
        with _in_the_files_words():
            Kernel.run(self._variant(args, kwargs), *args, target=self._chip(target), **kwargs)

    def profile(self, *args: Any, target: str | None = None, **kwargs: Any) -> Profile:
        with _in_the_files_words():
            return Kernel.profile(self._variant(args, kwargs), *args, target=self._chip(target), **kwargs)

    def export(self, directory: str | os.PathLike[str], *args: Any, target: str | None = None, **kwargs: Any) -> Any:
        with _in_the_files_words():
            kernel = self._variant(args, kwargs)
            if target != "cuda":
                target = self._chip(target)
                arguments = {name: value for name, value in kwargs.items() if name in self.roles or name == "devices"}
                kernel.bind(*args, target=target, as_exported=True, **arguments)
                if kernel._unexportable:
                    raise kernel._unexportable
            return Kernel.export(kernel, directory, *args, target=target, **kwargs)

    def _variant(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> TextKernel:
        passed = dict(zip(self.roles, args, strict=False)) | kwargs
        scalars = (part.name for part in self._parameters if not part.is_pointer and not part.is_optional)
        names = frozenset(name for name in scalars if isinstance(passed.get(name), tuple | list | range))
        for name in names:
            if len(passed[name]) != kwargs.get("devices"):
                raise ValueError(f"{name} has a number for each of {len(passed[name])} devices; pass that as devices=")
        if names not in self._variants:
            self._variants[names] = TextKernel(self._entry, names)
        return self._variants[names]

    def _chip(self, target: str | None) -> str:
        if target is not None and target not in TARGETS:
            raise ValueError(f"target must be one of {', '.join(map(repr, TARGETS))} or None, not {target!r}")
        if target and self._entry.target not in (None, target):
            raise CannotCheck(f"{self._entry.file} is for {self._entry.target}, not {target}; leave the target out")
        return target or self._entry.target or _USUAL_TARGET

    def _checked(self, passed: dict[str, Any], gpu: bool = False) -> dict[str, Any]:
        # A null pointer is an array with no elements.
        nulls = [part for part in self._parameters if part.is_pointer and _is_null(passed[part.name])]
        passed = passed | {part.name: np.empty(0, part.dtype) for part in nulls}
        values = super()._checked(passed | {name: tuple(passed[name]) for name in self._by_device}, gpu)
        for name, dtype, is_pointer, is_optional in self._parameters:
            if is_pointer:
                values[name] = _as_pointer(name, values[name], dtype)
            elif name in self._by_device:
                values[name] = tuple(_as_scalar(name, number, dtype) for number in values[name])
            elif not (is_optional and values[name] is None):
                values[name] = _as_scalar(name, values[name], dtype)
        return values

    def _prepared(self, given: dict[str, Any], target: str | None, as_exported: bool, devices: int | None) -> Any:
        """Each device's array becomes one row if that needs no copy, so that no code depends on its shape."""
        for name in self._tensors:
            array, leading = given[name], given[name].shape[: bool(devices)]
            if isinstance(array, np.ndarray) and array.flags.c_contiguous:
                given[name] = array.reshape(*leading, math.prod(array.shape[len(leading) :]))
            elif array.ndim <= len(leading):
                raise ValueError(f"{name} has no axis to point along; give it one of length 1")
        return super()._prepared(given, target, as_exported, devices)

    @in_default_float_mode
    def translate(
        self,
        known: dict[str, Any],
        target: str | None,
        captures: Any = None,
        lenient: bool = False,
        devices: int | None = None,
    ) -> ir.Program:
        program, self._unexportable = translate(self._entry, known, self._chip(target), lenient, devices)
        return program


def _is_null(value: Any) -> bool:
    return value is None or (isinstance(value, int) and not value)


def _as_scalar(name: str, value: Any, dtype: np.dtype[Any]) -> Any:
    if is_float(dtype):
        return checked(name, Role.FLOAT, value)
    number, width = checked(name, Role.INT, value), 1 if dtype == BOOL else bit_width(dtype)
    if not -(1 << width - 1) <= number < 1 << width:
        raise ValueError(f"{name}={number} does not fit in {dtype}")
    return number


def _as_pointer(name: str, array: Any, dtype: np.dtype[Any]) -> Any:
    """The format's integers have no sign, so an array of either kind will do."""
    if (
        isinstance(array, np.ndarray)
        and {array.dtype.kind, dtype.kind} == {"i", "u"}
        and array.itemsize == dtype.itemsize
    ):
        array = array.view(dtype.newbyteorder(array.dtype.byteorder))
    if array.dtype.newbyteorder("=") != dtype:
        raise TypeError(f"{name} points to {dtype}, so it takes an array of that type, not one of {array.dtype}")
    return array
