"""The @pto.kernel decorator."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import os
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, overload

from ptokit import ir
from ptokit.arrays import tensors
from ptokit.device_arrays import DeviceArray
from ptokit.errors import Location
from ptokit.float_mode import in_default_float_mode
from ptokit.isa.targets import TARGETS
from ptokit.lang import arguments, source
from ptokit.lang.arguments import Role
from ptokit.lang.compile_time.captures import Captures
from ptokit.lang.compile_time.constants import constant_key

if TYPE_CHECKING:
    from ptokit.backends.sim import Profile

BACKENDS = ("cpu", "cuda", "sim")
MAX_CORES = 1 << 16
MOST_VARIANTS = 128  # A kernel keeps the code for this many sets of types and constants: those used last.
_MOST_LAUNCHES = 16  # For each of them, by back end and options.


class _Recent(OrderedDict[Hashable, Any]):
    """A table of the entries that were used last. Threads may share it: at worst they make an entry twice."""

    def find(self, key: Hashable) -> Any:
        try:
            self.move_to_end(key)
            return self[key]
        except KeyError:
            return None

    def keep(self, key: Hashable, value: Any, most: int) -> None:
        self[key] = value
        with contextlib.suppress(KeyError):
            while len(self) > most:
                self.popitem(last=False)


class _Compiled(NamedTuple):
    program: ir.Program
    simulated: ir.Program  # As it is rewritten for its target, where it is.
    captures: Captures
    written: frozenset[str]
    in_c_order: frozenset[str]  # The tensors whose axes a reshape joins.
    launches: _Recent


def backend_module(name: str) -> Any:
    """Back ends are found by name, so the language depends on none and only the one in use is imported."""
    return importlib.import_module(f"ptokit.backends.{name}")


def check_backend(backend: str) -> None:
    if backend not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(map(repr, BACKENDS))}, not {backend!r}")


class Kernel:
    """A tile kernel. It is compiled on first use for each set of argument types and constants."""

    def __init__(self, function: Callable[..., None], manual: bool) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"@pto.kernel takes a function, not {type(function).__name__}")
        functools.update_wrapper(self, function)
        self.function, self.manual = function, manual
        code = inspect.unwrap(function).__code__
        self.location = Location(code.co_filename, code.co_firstlineno, code.co_name)
        self._compiled = _Recent()
        source.remember_source(inspect.unwrap(function))

    @functools.cached_property
    def roles(self) -> dict[str, Role]:
        return arguments.roles_of(self.function, self.location)

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        name = self.function.__name__
        raise TypeError(f"start a kernel with {name}.run(...); a helper that kernels call needs no decorator")

    def run(
        self,
        *args: Any,
        backend: str = "cpu",
        target: str | None = None,
        cores: int = 1,
        devices: int | None = None,
        as_exported: bool = False,
        **kwargs: Any,
    ) -> None:
        """Run the kernel on `cores` cores. Keywords that name no parameter are options of the back end.

        With a target, an automatic kernel is accepted or refused as by `export`, and the simulator runs what that
        writes. `as_exported` does the same for a manual kernel, which is otherwise held to what the chip has.
        With `devices`, each of so many runs it on `cores` cores, and axis 0 of every tensor counts the devices.
        """
        if tensors.in_compiled_region():
            from ptokit.arrays import uncompiled

            uncompiled.call(
                self.run,
                *args,
                backend=backend,
                target=target,
                cores=cores,
                devices=devices,
                as_exported=as_exported,
                **kwargs,
            )
            return
        check_backend(backend)
        devices = self._device_count(devices, kwargs)
        if as_exported and backend != "sim":
            raise ValueError(f'only the simulator runs a kernel as exported; pass backend="sim", not {backend!r}')
        options = self._options(kwargs, backend, "Simulation" if backend == "sim" else "load") if kwargs else {}
        passed = self._by_name(args, kwargs)
        from_torch = tensors.among(passed)
        for name, tensor in from_torch.items():
            tensors.refuse_if_watched(tensor, name)
        given = self._checked(passed, gpu=backend == "cuda")
        compiled, values = self._prepared(given, target, as_exported, devices)
        for name in compiled.written:
            if not arguments.is_writeable(given[name]):
                raise ValueError(f"{name} is read-only, but {self.function.__name__} writes to it")
        key = (backend, *sorted(options.items()))
        launch = compiled.launches.find(key)
        if launch is None:
            launch = backend_module(backend).load(
                compiled.simulated if backend == "sim" else compiled.program, **options
            )
            compiled.launches.keep(key, launch, _MOST_LAUNCHES)
        for name in from_torch.keys() & compiled.written:
            tensors.note_write(from_torch[name])
        launch(checked_cores(cores), *self._at_run_time(values))
        for name in compiled.written:
            if values[name] is not given[name]:
                given[name][...] = values[name]

    @in_default_float_mode
    def profile(
        self, *args: Any, target: str = "a5", cores: int = 1, devices: int | None = None, **kwargs: Any
    ) -> Profile:
        """Simulate the kernel on the target's pipes, and estimate where its cycles go.

        It writes to no argument. Keywords that name no parameter are options of the simulator.
        """
        if target not in TARGETS:
            raise ValueError(
                f"target must be {' or '.join(map(repr, TARGETS))}, which have timing models, not {target!r}"
            )
        options = self._options(kwargs, "sim", "profile", "Simulation")
        program, values = self.bind(*args, target=target, as_exported=True, devices=devices, **kwargs)
        report: Profile = backend_module("sim").profile(program, checked_cores(cores), values, **options)
        return report

    @in_default_float_mode
    def export(
        self,
        directory: str | os.PathLike[str],
        *args: Any,
        target: str = "a5",
        cores: int = 1,
        devices: int | None = None,
        **kwargs: Any,
    ) -> Any:
        """Write the kernel as source for an Ascend chip or for CUDA, with these arguments as its example.

        Keywords that name no parameter are options: `double_buffer` and `step_limit` for a chip, `threads` for CUDA.
        """
        chip = target != "cuda"
        options = self._options(kwargs, "ascend" if chip else "cuda", "export")
        program, values = self.bind(*args, target=target if chip else None, as_exported=chip, devices=devices, **kwargs)
        exporter = backend_module("ascend" if chip else "cuda")
        return exporter.export(program, directory, checked_cores(cores), values, **options)

    def bind(
        self,
        *args: Any,
        target: str | None = None,
        as_exported: bool = False,
        devices: int | None = None,
        **kwargs: Any,
    ) -> tuple[ir.Program, list[Any]]:
        """The kernel's IR for these arguments, and the values of its run-time parameters."""
        devices = self._device_count(devices, kwargs)
        compiled, values = self._prepared(self._checked(self._by_name(args, kwargs)), target, as_exported, devices)
        return compiled.simulated, self._at_run_time(values)

    def _device_count(self, devices: Any, kwargs: dict[str, Any]) -> int | None:
        """A parameter of the kernel's own that has this name gets the keyword, and then there is one device."""
        if devices is None:
            return None
        if "devices" in self.roles:
            kwargs["devices"] = devices
            return None
        return checked_devices(devices)

    def _options(self, kwargs: dict[str, Any], backend: str, *takers: str) -> dict[str, Any]:
        """Take out the keywords that name no parameter. They are for the back end's functions `takers`."""
        options = {name: kwargs.pop(name) for name in list(kwargs) if name not in self.roles}
        for name in options:
            if name not in (accepted := _options_of(backend, takers)):
                import difflib

                close = difflib.get_close_matches(
                    name, [*self.roles, *accepted, "backend", "target", "cores", "devices"], n=1
                )
                raise TypeError(
                    f"{name}= is neither a parameter of {self.function.__name__} nor an option of the {backend} back "
                    f"end, which takes {', '.join(accepted)}" + (f"; did you mean {close[0]}=?" if close else "")
                )
        return options

    def _by_name(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        if kwargs or len(args) != len(self.roles):
            bound = self.signature.bind(*args, **kwargs)
            bound.apply_defaults()
            args = list(bound.arguments.values())
        return dict(zip(self.roles, args, strict=True))

    def _checked(self, passed: dict[str, Any], gpu: bool = False) -> dict[str, Any]:
        values = {name: arguments.checked(name, role, passed[name]) for name, role in self.roles.items()}
        for name in () if gpu else self._tensors:
            if isinstance(values[name], DeviceArray):
                raise ValueError(f'{name} is on a GPU; run with backend="cuda", or copy it to the host')
        return values

    def _prepared(
        self, given: dict[str, Any], target: str | None, as_exported: bool, devices: int | None
    ) -> tuple[_Compiled, dict[str, Any]]:
        """The code for these arguments, and the arguments as it can address them."""
        arrays = {name: given[name] for name in self._tensors if given[name] is not None}
        if devices:
            arguments.require_device_axis(arrays, devices)
        foreign = [name for name in arrays if not arguments.is_native(arrays[name])]
        copies = arguments.copies_of(arrays, foreign) if foreign else {}
        compiled = self._compile(given, arrays | copies, target, as_exported, devices)
        if scattered := [name for name in compiled.in_c_order if not arguments.is_in_c_order(arrays[name])]:
            copies = arguments.copies_of(arrays, [*copies, *scattered])
            compiled = self._compile(given, arrays | copies, target, as_exported, devices)
        if not copies:
            return compiled, given
        arguments.require_separate_copies(arrays, copies, compiled.written)
        return compiled, given | copies

    @functools.cached_property
    def _tensors(self) -> list[str]:
        return [name for name, role in self.roles.items() if role is Role.TENSOR]

    @functools.cached_property
    def _constants(self) -> list[str]:
        return [name for name, role in self.roles.items() if role is Role.CONST]

    def _at_run_time(self, values: dict[str, Any]) -> list[Any]:
        passed = (values[name] for name in self.roles if name not in self._constants)
        return [arguments.as_ticks(value) for value in passed if value is not None]

    def _compile(
        self, values: dict[str, Any], arrays: dict[str, Any], target: str | None, as_exported: bool, devices: int | None
    ) -> _Compiled:
        if as_exported and target is None:
            raise ValueError(f"target must be one of {', '.join(map(repr, TARGETS))}, not None")
        types = arguments.tensor_types(list(arrays.values()))
        constants = {name: values[name] for name in self._constants}
        key = (target, devices, as_exported and self.manual, *arrays, *types, *map(constant_key, constants.values()))
        compiled: _Compiled | None = self._compiled.find(key)
        if compiled is None or not compiled.captures.unchanged():
            captures = Captures()
            known = constants | dict.fromkeys(self._tensors) | dict(zip(arrays, types, strict=True))
            # A manual kernel is held to what the chip has, unless it is to be seen as the export rewrites it.
            rewrites = target is not None and (as_exported or not self.manual)
            program = self.translate(known, target, captures, lenient=rewrites, devices=devices)
            simulated = backend_module("ascend").rewrite_for_chip(program) if rewrites else program
            written = frozenset(tensor.name for tensor in ir.written_tensors(program))
            compiled = _Compiled(program, simulated, captures, written, _joined_tensors(program), _Recent())
            self._compiled.keep(key, compiled, MOST_VARIANTS)
        return compiled

    @in_default_float_mode
    def translate(
        self,
        known: dict[str, Any],
        target: str | None,
        captures: Captures | None = None,
        lenient: bool = False,
        devices: int | None = None,
    ) -> ir.Program:
        """The IR, given each tensor's `TensorType` or None, and each constant's value by name."""
        from ptokit.lang.translation import translate  # An operator whose code is in the cache is never translated.

        if target is not None and target not in TARGETS:
            raise ValueError(f"target must be one of {', '.join(map(repr, TARGETS))} or None, not {target!r}")
        return translate(self, known, target, captures or Captures(), lenient, devices)


def _joined_tensors(program: ir.Program) -> frozenset[str]:
    """Only a reshape that joins axes checks a stride."""
    checks = (step.condition.holds for step in ir.walk(program.body) if isinstance(step, ir.Check))
    return frozenset(leaf.payload[0].name for holds in checks for leaf in holds.leaves if leaf.op == "stride")


@functools.cache
def _options_of(backend: str, takers: tuple[str, ...]) -> tuple[str, ...]:
    signatures = [inspect.signature(getattr(backend_module(backend), name)) for name in takers]
    parameters = [parameter for signature in signatures for parameter in signature.parameters.values()]
    return tuple(dict.fromkeys(each.name for each in parameters if each.default is not each.empty))


def checked_cores(cores: Any) -> int:
    count: int = arguments.checked("cores", Role.INT, cores)
    if not 1 <= count <= MAX_CORES:
        raise ValueError(f"cores must be from 1 to {MAX_CORES}, not {cores}")
    return count


def checked_devices(devices: Any) -> int:
    count: int = arguments.checked("devices", Role.INT, devices)
    if not 1 <= count <= ir.MAX_DEVICES:
        raise ValueError(f"devices must be from 1 to {ir.MAX_DEVICES}, not {devices}")
    return count


@overload
def kernel(function: Callable[..., None], /) -> Kernel: ...
@overload
def kernel(*, manual: bool = False) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(function: Callable[..., None] | None = None, /, *, manual: bool = False) -> Any:
    """Make a function a tile kernel. With `manual=True` its author places the tiles and writes the events."""
    return Kernel(function, manual) if function else lambda function: Kernel(function, manual)
