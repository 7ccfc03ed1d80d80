"""A program as a CUDA C++ kernel."""

from __future__ import annotations

from typing import NamedTuple

from ptokit import ir
from ptokit.backends import printf
from ptokit.backends.cuda.barriers import needing_barriers
from ptokit.backends.cuda.frame import Frame, padded_bytes
from ptokit.backends.cuda.loops import Loop
from ptokit.backends.cuda.occupancy import REGISTERS, resident_blocks
from ptokit.backends.cuda.prelude import prelude
from ptokit.backends.cuda.ranges import INT, Range
from ptokit.backends.cuda.sweeps import Sweep
from ptokit.backends.cuda.teams import LOOPS, default_threads, swept_load
from ptokit.backends.cuda.values import Values
from ptokit.backends.cuda.writer import comment, stored_as
from ptokit.backends.export_files import ascii_name
from ptokit.errors import KernelError, Location
from ptokit.isa.devices import communicates, spans_devices
from ptokit.passes.native.faults import MISSED_BARRIER, FaultSites
from ptokit.passes.native.pipeline import to_loops

_TILES_LISTED = 6
_OPEN_BYTES = 64 * 1024  # For addresses that cannot be bounded. Every GPU gives a block at least 99 KiB.


class Generated(NamedTuple):
    """The kernel takes its `parameters`, then a Report's address, and then that of the word that SYNCALL counts in."""

    entry: str
    definition: str
    parameters: list[tuple[str, str]]
    threads: int
    shared_bytes: int
    synchronises: bool
    tiles: list[ir.Tile]
    sites: FaultSites

    @property
    def source(self) -> str:
        return f"{prelude()}\n{self.definition}"

    def require_room(self, available: int, where: str, location: Location | None) -> None:
        if self.shared_bytes <= available:
            return
        largest = sorted(self.tiles, key=padded_bytes, reverse=True)[:_TILES_LISTED]
        sizes = ", ".join(f"{t.name} ({t.shape[0]} × {t.shape[1]} {t.dtype}) {t.nbytes}" for t in largest)
        raise KernelError(
            f"this kernel needs {self.shared_bytes} bytes of shared memory, but a block on {where} has {available}; "
            f"make its tiles smaller. The largest, in bytes: {sizes}",
            location,
        )


def checked_threads(threads: int | None) -> int | None:
    counts = (32, 64, 128, 256, 512, 1024)
    if threads is not None and threads not in counts:
        raise ValueError(f"threads must be one of {', '.join(map(str, counts))}, not {threads!r}")
    return None if threads is None else int(threads)


def generate(
    program: ir.Program, threads: int | None = None, entry: str | None = None, reports: bool = True
) -> Generated:
    """Unless it `reports`, a fault always aborts the launch. It then gets half as many registers."""
    if spans_devices(program):
        first = next(filter(communicates, ir.walk(program.body)), program)
        raise KernelError(
            'the CUDA back end has neither devices= nor the instructions of pto.comm; run this with backend="cpu" or '
            '"sim", or export it for a5 or a2a3',
            first.location,
        )
    fused = to_loops(program, apart=ir.is_striped, open_bytes=_OPEN_BYTES, fused_counts=True)
    frame = Frame(fused, threads or default_threads(program), reports)
    _Statements(frame, needing_barriers(fused.body, frame)).block(fused.body)
    synchronises = ir.synchronises(fused)
    entry = entry or f"ptokit_{ascii_name(program.name)}"
    parameters = [*(f"{kind} {name}" for kind, name in frame.parameters), "Report* report", "u64* meeting"]
    resident = resident_blocks(frame.threads, frame.shared_bytes, 2 * REGISTERS if reports else REGISTERS)
    lines = [
        "namespace pto {",
        "",
        f'extern "C" __global__ void __launch_bounds__({frame.threads}, {resident}) {entry}(',
        ",\n".join(f"    {parameter}" for parameter in parameters) + ") {",
        f"  Core<{frame.threads}> core(arena + {frame.arena.size});",
        *(f"  {variable}" for variable in frame.variables),
        *frame.code.lines,
        "end:",
        "  core.end(meeting);" if synchronises else "  return;",
        "}",
        "",
        "}  // namespace pto",
        "",
    ]
    tiles = [tile for tile in frame.arena.offsets if not frame.registers.holds(tile)]
    return Generated(
        entry, "\n".join(lines), frame.parameters, frame.threads, frame.shared_bytes, synchronises, tiles, frame.sites
    )


class _Statements:
    """Each statement has braces of its own, because a `goto` may not pass a declaration."""

    def __init__(self, frame: Frame, barriers: set[ir.Statement]) -> None:
        self.frame, self.code, self.barriers = frame, frame.code, barriers
        self.labels: dict[object, str] = {}
        self.quoted: Location | None = None

    def block(self, block: ir.Block) -> None:
        for statement in block:
            if isinstance(statement, ir.Declare):
                if statement.tile in self.frame.registers.packs:  # Or else its registers are taken for ever.
                    self.code.line(f"{self.frame.name(statement.tile)} = {{}};")
                continue
            self.frame.facts = dict(self.frame.ranges.facts[statement])
            is_proved = isinstance(statement, ir.Check) and self.range_of(statement.condition.holds).low
            if is_proved and statement not in self.barriers:
                continue
            self.frame.location = location = statement.location
            if location and location != self.quoted:
                self.quoted = location
                self.code.line(comment(f"{location.function}:{location.line}: {location.text}"))
            if statement in self.barriers:
                self.code.line("__syncthreads();")
            with self.code.braces():
                self.statement(statement, Values(self.frame))

    def statement(self, statement: ir.Statement, value: Values) -> None:
        code = self.code
        match statement:
            case ir.Fused() if self.frame.registers.is_scalar_code(statement):
                self.scalar_loop(statement, value.inner(known={ir.ROW: "i64(0)", ir.COL: "i64(0)"}))
            case ir.Primitive() if isinstance(statement, LOOPS):
                load = swept_load(statement)
                (Loop(self.frame, statement) if load is None else Sweep(self.frame, statement, load)).emit()
            case ir.Primitive():
                self.routine(statement, value)
            case ir.Assign():
                code.line(f"{self.frame.name(statement.variable)} = {value(statement.value)};")
            case ir.Check(condition=condition):
                self.fail_unless(value(condition.holds), condition, value)
            case ir.Print():
                code.line(
                    f"if (thread_number() == 0) printf({', '.join(printf.arguments(statement, value, 'double'))});"
                )
            case ir.SyncAll():
                self.fail_unless("core.meet(meeting)", MISSED_BARRIER, value)
            case ir.If():
                with code.braces(f"if ({value(statement.condition)})"):
                    self.block(statement.then)
                if statement.otherwise:
                    with code.braces("else"):
                        self.block(statement.otherwise)
            case ir.For():
                self.count_through(statement, value)
            case ir.Loop():
                with code.braces("for (;;)"):
                    self.block(statement.body)
            case ir.Scope():
                label = self.labels[statement.label] = code.name("returned")
                self.block(statement.body)
                code.line(f"{label}:;")
            case ir.Leave():
                code.line(f"goto {self.labels[statement.label]};")
            case ir.Jump():
                code.line({ir.Break: "break;", ir.Continue: "continue;", ir.Return: "goto end;"}[type(statement)])
            case _:
                raise NotImplementedError(statement)

    def range_of(self, expr: ir.Expr) -> Range:
        return self.frame.ranges.of(expr, self.frame.facts)

    def count_through(self, loop: ir.For, value: Values) -> None:
        start, stop, step = map(value, (loop.start, loop.stop, loop.step))
        firsts, lasts, steps = map(self.range_of, (loop.start, loop.stop, loop.step))
        name = self.code.name("range")
        if steps.low > 0 and firsts.joined(steps).within(Range(0, INT.high)) and lasts.within(INT):
            limits = f"stop = op_max(i32({stop}), 0), step = {step}"  # Without a sign, the last step cannot overflow.
            heading, at = f"u32 {name} = {start}, {limits}; {name} < stop; {name} += step", name
        else:
            heading, at = f"Range {name}{{{start}, {stop}, {step}}}; {name}.more; {name}.advance()", f"{name}.at"
        self.code.line("#pragma unroll 1")
        with self.code.braces(f"for ({heading})"):
            self.code.line(f"{self.frame.name(loop.variable)} = {at};")
            self.block(loop.body)

    def scalar_loop(self, loop: ir.Fused, value: Values) -> None:
        for step in loop.steps:
            if isinstance(step, ir.Let):
                value.known[step.variable] = value(step.value)
            elif isinstance(step, ir.Map) and isinstance(step.dst, ir.Tile):
                self.code.line(f"{self.frame.name(step.dst)} = {value(step.value)};")
                value.forget_loads(step.dst)

    def fail_unless(self, holds: str, condition: ir.Condition, value: Values) -> None:
        if not self.frame.reports:
            self.code.line(f"if (!{holds}) __trap();")
            return
        with self.code.braces(f"if (!{holds})"):
            report = self.frame.fault(condition, [value(shown) for shown in condition.values])
            self.code.line(f"if (thread_number() == 0) {report}")
            self.code.line("goto end;")

    def routine(self, step: ir.Primitive, value: Values) -> None:
        def tile(tile: ir.Tile) -> str:
            return f"Rows<{stored_as(tile.dtype)}>{{{self.frame.name(tile)}, {tile.shape[1]}}}"

        def count(extent: ir.Expr) -> str:
            return f"int({value(extent)})"

        match step:
            case ir.Sort():
                name, arguments = "sort", [tile(step.dst), count(step.rows), count(step.cols), str(step.run or 0)]
            case ir.Merge():
                merged, left, right = map(self.frame.name, (step.dst, step.left, step.right))
                name, arguments = (
                    "merge",
                    [merged, left, count(step.left_cols), right, count(step.cols - step.left_cols)],
                )
            case ir.Matmul():
                tiles = map(tile, (step.dst, step.left.payload, step.right.payload))
                extents = map(count, (step.rows, step.cols, step.depth))
                name, arguments = "matmul", [*tiles, *extents, str(step.adds).lower()]
            case _:
                raise NotImplementedError(step)
        self.code.line(f"{name}<{self.frame.threads}>({', '.join(arguments)});")
