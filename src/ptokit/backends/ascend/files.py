"""The files of an export: the kernel with its launcher, their header, and the program that checks them."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from importlib import resources
from typing import NamedTuple

from ptokit import ir
from ptokit.backends import printf
from ptokit.backends.ascend import carriers, devices, modes
from ptokit.backends.ascend.body import kernel_lines
from ptokit.backends.ascend.example import Example
from ptokit.backends.ascend.expressions import Scalars, element_type, literal, scalar_type
from ptokit.backends.ascend.readable import Given
from ptokit.backends.ascend.remarks import place
from ptokit.backends.ascend.text import INDENT, WIDTH, Names, comment, wrapped
from ptokit.backends.export_files import ascii_name
from ptokit.dtypes import BF16, F16, F32, I64
from ptokit.isa.devices import spans_devices
from ptokit.passes.ascend.limits import Limit, is_known_at_launch
from ptokit.passes.ascend.refusals import is_cube_kernel

_SUPPORT = ("ptokit-kernel.hpp", "ptokit-cpu-sim.hpp", "ptokit-check.hpp")
_GROUP_SUPPORT = ("ptokit-group.hpp", "ptokit-group-cpu-sim.hpp")
_KINDS = {F16: "Float16", BF16: "BFloat16", F32: "Float32"}


class Route(NamedTuple):
    """An operator's route: the name of its plan, and sentences about the call and the method."""

    name: str
    description: str


def _paragraph(text: str) -> list[str]:
    return [comment(line) for line in textwrap.wrap(text, WIDTH - 3)]


def _hint(parameter: ir.Tensor | ir.Expr) -> str:
    if isinstance(parameter, ir.Tensor):
        return parameter.name
    return f"{parameter.payload[0].name}_shape{parameter.payload[1]}" if parameter.op == "extent" else parameter.payload


class Sources:
    """The launcher takes the tensors, then the extents that the kernel reads, then its scalars.

    Those that are fixed are constants in the text instead. On several devices, it ends with this device's number and
    the addresses of each tensor that is reached on a peer.
    """

    def __init__(self, program: ir.Program, route: Route | None, facts: Given) -> None:
        self._program, self._route, self._names = program, route, Names()
        self._stem = ascii_name(program.name).removesuffix("_kernel")
        self._stem = f"n{self._stem}" if self._stem[0].isdigit() else self._stem
        self._kernel, self._launcher = f"{self._stem}_kernel", f"launch_{self._stem}"
        self._tensors = [part for part in program.parameters if isinstance(part, ir.Tensor)]
        self._workspace = next((tensor for tensor in self._tensors if isinstance(tensor, ir.Workspace)), None)
        self._is_mixed = ir.is_mixed(program)
        given = [tensor for tensor in self._tensors if tensor is not self._workspace]
        extents = [tensor.extent(axis) for tensor in given for axis in range(tensor.rank)]
        scalars = [part for part in program.parameters if isinstance(part, ir.Expr)]
        self._names.fresh(self._kernel)
        named: list[ir.Tensor | ir.Expr] = [*self._tensors, *scalars, *extents]
        for part in named:
            self._names.declare(part, _hint(part))
        if program.devices:
            self._names.declare(ir.DEVICE_ID, "device")
            for tensor in given:
                self._names.declare(devices.peers_of(tensor), f"{tensor.name}_peers")
        # On a2a3 every signal between cores works through an address that only the host knows.
        signals = self._is_mixed or ir.synchronises(program)
        self._control = [self._names.fresh("ffts")] if signals and program.target == "a2a3" else []
        self._bodies: list[tuple[ir.Program, list[str]]] = []
        self._helpers: dict[ir.Program, list[str]] = {}
        for half in ir.halves_of(program) if self._is_mixed else (program,):
            self._helpers[half], lines = kernel_lines(half, self._names, facts)
            self._bodies.append((half, lines))
        checks = (step for half, _ in self._bodies for step in half.body if is_known_at_launch(step))
        conditions = (check.condition for check in checks if isinstance(check, ir.Check))
        limits = (limit._replace(holds=ir.substitute(limit.holds, facts.fixed)) for limit in conditions)
        self._limits = [limit for limit in dict.fromkeys(limits) if limit.holds is not ir.TRUE]
        if (cores := facts.fixed.get(ir.CORE_COUNT)) is not None:
            message = f"the teams and workspaces of this kernel are laid out for {cores.value} cores; leave plan.cores"
            self._limits.append(Limit(ir.CORE_COUNT.eq(cores), f"{message} as it is"))
        self._names.used.update(leaf for limit in self._limits for leaf in limit.holds.leaves)
        used = self._names.used
        if route:  # Its kernel also serves other routes, which need more.
            self._tensors = [tensor for tensor in self._tensors if tensor in used]
            scalars = [scalar for scalar in scalars if scalar in used]
        self._numbers = [extent for extent in extents if extent in used] + scalars
        self._extra_support = (carriers.HEADER,) * carriers.needs_header(program.body)
        self._numbers += [ir.DEVICE_ID] * bool(program.devices)
        self._extra_support += (devices.HEADER,) * spans_devices(program)
        self._peers = {each: self._names[devices.peers_of(each)] for each in given if devices.peers_of(each) in used}
        self._stream, self._cores, self._plan = map(self._names.fresh, ("stream", "cores", "plan"))

    def files(self, example: Example) -> dict[str, str | bytes]:
        passed = [memory for memory in example.allocations if not memory.offsets.keys().isdisjoint(self._tensors)]
        example = example._replace(allocations=passed)
        texts = {".cpp": self._source(), ".hpp": self._header(example), "-check.cpp": self._check(example)}
        support = _SUPPORT + _GROUP_SUPPORT * self._is_mixed + self._extra_support
        support += (devices.CHECK_HEADER,) * bool(self._program.devices)
        return {
            **{self._stem + suffix: "\n".join(lines) + "\n" for suffix, lines in texts.items()},
            f"{self._stem}-example.bin": example.data(),
            **{name: resources.files(__package__).joinpath("include", name).read_text("utf-8") for name in support},
        }

    def _declared(self, number: ir.Expr) -> str:
        return f"{scalar_type(number.dtype)} {self._names[number]}"

    def _launcher_heading(self, closing: str) -> list[str]:
        parts = [f"void* {self._stream}", *(f"void* {self._names[tensor]}" for tensor in self._tensors)]
        if self._route:
            parts.append(f"const {self._route.name}Plan& {self._plan}")
        else:
            parts += [f"uint32_t {self._cores}", *map(self._declared, self._numbers)]
        parts += (f"void* {table}" for table in self._peers.values())
        return wrapped(f"void {self._launcher}(", parts, closing)

    def _source(self) -> Iterator[str]:
        program, names, cube = self._program, self._names, is_cube_kernel(self._program)
        origin = f", from {place(program.location)}" if program.location else ""
        cores = "cube and vector" if self._is_mixed else "cube" if cube else "vector"
        yield comment(f"{program.name}{origin}, for the {cores} cores of {program.target}.")
        yield from ("", f'#include "{self._stem}.hpp"', "", "#include <pto/pto-inst.hpp>", "")
        yield f'#include "{(_GROUP_SUPPORT if self._is_mixed else _SUPPORT)[0]}"'
        yield from (f'#include "{name}"' for name in self._extra_support)
        if self._control:
            yield from ("", "#ifndef __CPU_SIM", "#include <runtime/rt.h>")
            if not self._is_mixed:  # The compiler describes a kernel with two halves to the runtime by itself.
                yield f"PTO_SYNCALL_AIV_KERNEL_META({self._kernel});"
            yield "#endif"
        yield from ("", "using namespace pto;", "using namespace ptokit;", "")
        parameters = [f"__gm__ {element_type(tensor.dtype)}* {names[tensor]}" for tensor in self._tensors]
        parameters += map(self._declared, self._numbers)
        parameters += (f"__gm__ uint64_t* {table}" for table in self._peers.values())
        control = [f"{INDENT}set_ffts_base_addr({name});" for name in self._control]
        if self._is_mixed:
            for (half, lines), macro in zip(self._bodies, ("__DAV_CUBE__", "__DAV_VEC__"), strict=True):
                assert half.core is not None
                yield from (f"#ifdef {macro}", *self._helpers[half])
                yield from wrapped(f"PTO_INTERNAL void {half.core.name.lower()}_half(", parameters, ")")
                yield from ("{", *self._setup(half), "", *lines, "}", "#endif", "")
            arguments = [names[part] for part in (*self._tensors, *self._numbers)] + list(self._peers.values())
            body = [*control, *wrapped("PTOKIT_HALF(cube_half, vector_half)(", arguments, ");", INDENT)]
        else:
            yield from self._helpers[program]
            body = [*self._setup(program), *control, "", *self._bodies[0][1]]
        parameters += (f"uint64_t {name}" for name in self._control)
        yield from wrapped(f'extern "C" __global__ AICORE void {self._kernel}(', parameters, ")")
        yield from ("{", *body, "}", "", *self._launch())

    @staticmethod
    def _setup(program: ir.Program) -> Iterator[str]:
        assert program.target is not None
        return (INDENT + line for line in modes.at_start(program.target, is_cube_kernel(program)))

    def _launch(self) -> Iterator[str]:
        names, owner = self._names, f"{self._plan}." if self._route else ""
        yield from (*self._launcher_heading(")"), "{")
        cores = ir.variable(self._cores, I64)
        given = Scalars({cores: owner + self._cores, **{number: owner + names[number] for number in self._numbers}})
        for limit in self._limits:
            condition = given.text(ir.substitute(limit.holds, {ir.CORE_COUNT: cores}))
            yield from wrapped("require_at_launch(", [condition, printf.quoted(limit.message)], ");", INDENT)
        for name in self._control:
            length = names.fresh(f"{name}_bytes")
            yield from (f"{INDENT}uint64_t {name} = 0;", f"{INDENT}uint32_t {length} = 0;")
            yield f"{INDENT}rtGetC2cCtrlAddr(&{name}, &{length});"
        arguments = [self._kernel, owner + self._cores, self._stream]
        arguments += [f"static_cast<{element_type(tensor.dtype)}*>({names[tensor]})" for tensor in self._tensors]
        arguments += (owner + names[number] for number in self._numbers)
        arguments += [*(f"static_cast<uint64_t*>({table})" for table in self._peers.values()), *self._control]
        yield from (*wrapped(f"PTOKIT_LAUNCH{'_GROUPS' * self._is_mixed}(", arguments, ");", INDENT), "}")

    def _values(self, example: Example) -> list[str]:
        """The example's cores and numbers."""
        values = (
            example.values[number.payload[0]].shape[number.payload[1]]
            if number.op == "extent"
            else example.values[number]
            for number in self._numbers
            if number is not ir.DEVICE_ID
        )
        constants = (ir.const(value, F32 if isinstance(value, float) else I64) for value in values)
        return [str(example.cores), *map(literal, constants)]

    def _header(self, example: Example) -> Iterator[str]:
        yield from ("#pragma once", "", "#include <cstdint>", "")
        if self._route:
            yield from (*_paragraph(self._route.description), f"struct {self._route.name}Plan {{")
            fields = [f"uint32_t {self._cores}", *map(self._declared, self._numbers)]
            pairs = zip(fields, self._values(example), strict=True)
            yield from (*(f"{INDENT}{field} = {value};" for field, value in pairs), "};", "")
        if self._workspace:
            yield comment("The kernel's workspace needs this many bytes for each group, with any contents.")
            yield from (f"constexpr uint64_t {self._stem}_workspace_bytes = {self._workspace.size};", "")
        yield comment(
            "Starts the kernel on an aclrtStream. Each tensor is C-contiguous, in device memory. The example's are:"
        )
        for tensor in (tensor for tensor in self._tensors if tensor is not self._workspace):
            shape = list(example.values[tensor].shape[isinstance(tensor, ir.Distributed) :])
            use = "written" if tensor in example.tolerances else "not written"
            yield comment(f"  {self._names[tensor]}: {tensor.dtype} {shape}, {use}")
        if self._is_mixed:
            yield comment(f"`{self._cores}` counts groups of one cube core and two vector cores.")
        if count := self._program.devices:
            yield from _paragraph(
                f"Call it once on each of {count} devices, with that device's own tensors and its number, from 0. Each "
                f"argument that ends in _peers is device memory with {count} uint64_t: where this device "
                "reaches that tensor on device 0, 1 and so on. Every device's tensors must be ready before any starts."
            )
        if self._limits:
            yield comment(
                "It throws std::invalid_argument, and starts nothing, if these are past a limit of the chip's."
            )
        yield from self._launcher_heading(");")

    def _check(self, example: Example) -> Iterator[str]:
        header = devices.CHECK_HEADER if self._program.devices else _SUPPORT[2]
        yield comment("Runs the kernel on the example, and exits with 1 unless it writes what ptokit's simulator did.")
        yield from ("", f'#include "{self._stem}.hpp"', f'#include "{header}"', "")
        yield from ("int main(int argc, char** argv)", "{")
        yield f'{INDENT}ptokit::Check check(argc > 1 ? argv[1] : "{self._stem}-example.bin");'
        pointers, comparisons = {}, []
        for number, (offsets, before, after) in enumerate(example.allocations):
            held = ", ".join(self._names[tensor] for tensor in offsets)
            kind = "input" if after is None else "output"
            yield f"{INDENT}const ptokit::Buffer buffer{number} = check.{kind}({before.nbytes});  {comment(held)}"
            for tensor, offset in offsets.items():
                pointers[tensor] = f"buffer{number}.device" + f" + {offset}" * bool(offset)
                if tensor in example.tolerances:
                    kind = f"ptokit::Kind::{_KINDS.get(tensor.dtype, f'Bits{8 * tensor.dtype.itemsize}')}"
                    extent = str(offset), str(example.values[tensor].size)
                    comparisons.append(
                        [printf.quoted(tensor.name), f"buffer{number}", *extent, kind, str(example.tolerances[tensor])]
                    )
        if self._program.devices:
            yield from self._launches(example, pointers, self._program.devices)
        else:
            yield from self._one_launch(example, pointers)
        for comparison in comparisons:
            yield from wrapped("check.compare(", comparison, ");", INDENT)
        yield from (f"{INDENT}return check.finish();", "}")

    def _launches(self, example: Example, pointers: dict[ir.Tensor, str], count: int) -> Iterator[str]:
        sizes = {tensor: str(example.values[tensor].nbytes // count) for tensor in pointers}
        if self._workspace:
            pointers[self._workspace], sizes[self._workspace] = (
                "rings",
                f"{example.cores} * {self._stem}_workspace_bytes",
            )
            yield f"{INDENT}char* rings = static_cast<char*>(check.allocate({count} * {sizes[self._workspace]}));"
        for tensor, table in self._peers.items():
            yield f"{INDENT}void* {table} = ptokit::peer_table(check, {pointers[tensor]}, {sizes[tensor]}, {count});"
        arguments = ["stream", *(f"{pointers[tensor]} + device * {sizes[tensor]}" for tensor in self._tensors)]
        arguments += [*self._values(example), "device", *self._peers.values()]
        yield f"{INDENT}ptokit::on_each_device({count}, [&](void* stream, size_t device) {{"
        yield from (*wrapped(f"{self._launcher}(", arguments, ");", 2 * INDENT), f"{INDENT}}});")

    def _one_launch(self, example: Example, pointers: dict[ir.Tensor, str]) -> Iterator[str]:
        if self._workspace:
            pointers[self._workspace] = f"check.allocate({example.cores} * {self._stem}_workspace_bytes)"
        arguments = ["check.stream()", *(pointers[tensor] for tensor in self._tensors)]
        arguments += [f"{self._route.name}Plan{{}}"] if self._route else self._values(example)
        yield from wrapped(f"{self._launcher}(", arguments, ");", INDENT)
        yield f"{INDENT}check.wait();"
