"""The statements of a kernel as C++."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

from ptokit import ir
from ptokit.backends import printf
from ptokit.backends.ascend import modes, tidy
from ptokit.backends.ascend.carriers import Carriers
from ptokit.backends.ascend.declarations import Declarations, tile_type
from ptokit.backends.ascend.definitions import Definitions, Setting, mark
from ptokit.backends.ascend.devices import DeviceCalls
from ptokit.backends.ascend.expressions import Scalars, converted, element_type, negated, scalar_type
from ptokit.backends.ascend.folding import Folded
from ptokit.backends.ascend.functions import Give, Invoke, changed_in, with_functions
from ptokit.backends.ascend.groups import Fifos, Invocation, flag_calls
from ptokit.backends.ascend.inline import deduces_types, inline_reads, inline_scratch, named_types
from ptokit.backends.ascend.lines import Lines
from ptokit.backends.ascend.operands import Operands
from ptokit.backends.ascend.pointers import Pointers
from ptokit.backends.ascend.readable import Given, readable
from ptokit.backends.ascend.remarks import Remarks, quotation, with_remark
from ptokit.backends.ascend.text import INDENT, WIDTH, FunctionNames, Names, comment, wrapped
from ptokit.backends.ascend.variables import is_unnamed
from ptokit.dtypes import BOOL, is_float
from ptokit.errors import Location
from ptokit.isa.cpp import call_parts
from ptokit.isa.devices import form_of
from ptokit.isa.model import Kind
from ptokit.isa.traits import Trait
from ptokit.passes.ascend.aliases import base_of, seen_arguments
from ptokit.passes.ascend.layouts import is_column_major
from ptokit.passes.ascend.limits import Limit, is_known_at_launch, moves_by_columns
from ptokit.passes.ascend.refusals import is_cube_kernel
from ptokit.passes.known_values import Known, is_positive
from ptokit.passes.mentions import Thing, mentions, subject

_REMARKED = (ir.Call, ir.If, ir.For, ir.Loop, ir.Assign, ir.ReadElement, ir.WriteElement, Invoke)


class _Kernel(NamedTuple):
    """What the kernel's body and its functions share."""

    program: ir.Program
    fixed: Known
    known_at: dict[ir.Statement, Known]
    second_names: dict[ir.Tile, ir.Tile]
    definitions: Definitions


def kernel_lines(program: ir.Program, names: Names, given: Given) -> tuple[list[str], list[str]]:
    """The definitions of the helpers, and the body. `names` must already hold the parameters and their extents."""
    in_kernel = [step for step in program.body if not is_known_at_launch(step)]
    block = readable(tidy.without_unread_counts(in_kernel), given)
    issued = tidy.without_unissued_calls(block)
    issued = tidy.without_repeated_barriers(issued) if given.is_automatic else issued
    folded, second_names = Folded(issued), tidy.second_names(block)
    body = with_functions(tidy.without_dead_code(folded.body), second_names)
    definitions = Definitions(f"{program.core.name.lower()}_helper" if program.core else "helper")
    kernel = _Kernel(program, given.fixed, folded.at, second_names, definitions)
    while True:
        definitions.start()
        with names.scope():
            lines = _Body(kernel, body, names, program.location).lines
        if definitions.is_settled:
            return list(definitions.lines()), lines


class _Body(Lines):
    """`lines` is the text of the kernel or of a function, which is `given` some variables and tiles."""

    def __init__(
        self, kernel: _Kernel, body: ir.Block, names: Names, start: Location | None, given: tuple[Thing, ...] = ()
    ) -> None:
        super().__init__(names)
        program = kernel.program
        assert program.target is not None
        self._kernel, self._scalars, self._target = kernel, Scalars(names), program.target
        self._operands = Operands(names, self._scalars, program.target)
        self._declarations, self._remarks = Declarations(body, given), Remarks(start)
        self._written = {tensor.memory for tensor in ir.written_tensors(program)}
        self._cube, self._text = is_cube_kernel(program), self._scalars.text
        self._labels, self.settings = Names(), list[Setting]()
        self._steady = set(given) - changed_in(body)  # A caller knows these values too.
        self._inline_reads, self._inline_scratch = inline_reads(body, given), inline_scratch(body, given)
        for tile, address in self._inline_scratch.items():
            names.spell(tile, f"scratch_at<{tile_type(tile)}>({self._address(tile.name, address)})")
        # What is printed with the statement before it: a tile's address and region, and the wait for a flag.
        self._addresses: dict[ir.Statement, ir.Expr] = {}
        self._regions: dict[ir.Statement, tuple[ir.Expr, ir.Expr]] = {}
        self._events: set[ir.Statement] = set()
        self._makers: list[str] = []  # The helpers that the statement in hand was inlined from, innermost first.
        self._is_new = False  # Whether the statement in hand is where its subject is declared.
        self._core, self._fifos = program.core, Fifos(body, names, self._scalars)
        self._pointers = Pointers(names, self._scalars, self._fifos, kernel.fixed)
        self.lines = [INDENT + self._fifos.entry_declaration(entry) for entry in self._fifos.entries]
        self._devices = DeviceCalls(
            names, self._scalars, lambda view: self._global(view, False), self._pointers.pointer
        )
        self.lines += (INDENT + line for line in self._devices.session_declarations(body))
        self._block(body)

    def _joined(self, block: ir.Block) -> ir.Block:
        """Without the statements that are printed as part of another."""
        kept: ir.Block = []
        ahead = self._declarations.ahead
        for step in block:
            match kept[-1] if kept and step not in ahead else None, step:
                case _ if subject(step) in self._inline_scratch:
                    pass
                case ir.Declare(tile) as birth, ir.Place() if step.tile is tile and tile in ahead.get(birth, ()):
                    self._addresses[birth] = step.address
                case ir.Declare(tile) as birth, ir.SetValid() if step.tile is tile and mentions(step).count(tile) == 1:
                    self._regions[birth] = step.rows, step.cols
                case ir.SetFlag(source, target, flag) as event, ir.WaitFlag() if (
                    step.source,
                    step.target,
                    step.flag,
                ) == (source, target, flag) and event not in self._events:
                    self._events.add(event)
                case _:
                    kept.append(step)
        return kept

    def _block(self, block: ir.Block) -> None:
        """The kernel's own lines are quoted above their statements, and a helper's beside its first that does work."""
        in_helper = isinstance(self._names, FunctionNames)
        steps = self._joined(block)
        for at, step in enumerate(steps):
            is_quiet = step in self._inline_reads or (in_helper and not isinstance(step, _REMARKED))
            is_quiet |= in_helper and self._remarks.only_prepares(step, steps[at + 1 :])
            line = None if is_quiet else self._remarks.new_line(step)
            if line and not in_helper:
                self._line(quotation(line, self._indent, self._remarks.is_hoisted(step, steps[at + 1 :])))
            new = self._declarations.ahead.get(step, [])
            own = (
                step.result
                if isinstance(step, Invoke)
                else None
                if isinstance(step, ir.Place | ir.SetValid)
                else subject(step)
            )
            self._makers = self._remarks.helpers_of(step)
            self._declare([thing for thing in new if thing is not own])
            self._is_new, first = own in new, len(self.lines)
            getattr(self, f"_write_{type(step).__name__}")(step)
            if isinstance(step, ir.If | ir.For):
                self._on_one_line(first)
            if line and in_helper and first < len(self.lines):
                self.lines[first] = with_remark(self.lines[first], line)

    def _declare(self, things: list[Thing]) -> None:
        for tile in (thing for thing in things if isinstance(thing, ir.Tile)):
            self._line(f"{self._declared(tile)};")
        variables = (thing for thing in things if isinstance(thing, ir.Expr))
        for dtype, alike in itertools.groupby(variables, lambda variable: variable.dtype):
            names = [f"{self._names.declare(variable, variable.payload)}{{}}" for variable in alike]
            self.lines += wrapped(f"{scalar_type(dtype)} ", names, ";", self._indent)

    def _tile_name(self, tile: ir.Tile) -> str:
        """Where its name is taken, it is told apart by what differs."""
        holder, name = self._names.holder(tile.name), tile.name
        if isinstance(holder, ir.Tile):
            name = name if holder.dtype == tile.dtype else f"{name}_{tile.dtype}"
        elif holder is not None:
            name = f"{name}_tile"
        return self._declare_as(tile, name)

    def _declare_as(self, thing: Thing, hint: str) -> str:
        """A name that is taken gains that of the helper which makes the thing."""
        return self._names.declare(thing, hint, *(f"{maker}_{hint}" for maker in self._makers))

    def _declared(self, tile: ir.Tile) -> str:
        return f"{tile_type(tile)} {self._tile_name(tile)}"

    def _assigned(self, variable: ir.Expr, hint: str | None = None) -> str:
        if not self._is_new:
            return self._names[variable]
        const, name = (
            self._declarations.assignments[variable] == 1,
            self._declare_as(variable, hint or variable.payload),
        )
        return f"{'const ' * const}{scalar_type(variable.dtype)} {name}"

    def _assign(self, variable: ir.Expr, value: str, hint: str | None = None) -> None:
        self.lines += wrapped(f"{self._assigned(variable, hint)} = ", [value], ";", self._indent)

    def _write_Assign(self, step: ir.Assign) -> None:
        if self._is_new:
            name = step.variable.payload  # If it was read from a tile, what was written there has taken its place.
            self._assign(
                step.variable,
                self._text(step.value),
                name.removesuffix("_element") if is_unnamed(step.variable) else None,
            )
        else:
            self._line(f"{self._scalars.update(step.variable, step.value)};")

    def _write_Check(self, step: ir.Check) -> None:
        macro = "PTOKIT_REQUIRE" if isinstance(step.condition, Limit) else "PTO_ASSERT"
        self._call(macro, self._text(step.condition.holds), printf.quoted(step.condition.message.format()))

    def _write_Print(self, step: ir.Print) -> None:
        self._call("PTOKIT_PRINT", *printf.arguments(step, self._text, "float"))

    def _write_Declare(self, step: ir.Declare) -> None:
        tile, whole = step.tile, tuple(map(ir.const, step.tile.shape))
        region = self._regions.get(step, whole)
        sides = list(map(self._text, region))
        if step in self._addresses:
            opening = f"auto {self._tile_name(tile)} = tile_at<{tile_type(tile)}>"
            self._call(opening, self._address(tile.name, self._addresses[step]), *sides * (region != whole))
            if (first := self._kernel.second_names.get(tile)) and first.name != tile.name:
                remarked = f"{self.lines[-1]}  {comment(f'The bytes of {self._names.get(first, first.name)}.')}"
                self.lines[-1] = remarked if len(remarked) <= WIDTH else self.lines[-1]
        else:
            self._call(self._declared(tile) if self._is_new else f"{self._names[tile]}.SetValidShape", *sides)

    def _write_SetValid(self, step: ir.SetValid) -> None:
        self._call(f"{self._names[step.tile]}.SetValidShape", self._text(step.rows), self._text(step.cols))

    def _setting(self, setting: Setting) -> str:
        if isinstance(self._names, FunctionNames) and setting.value.leaves <= self._steady:
            self.settings.append(setting)
            return mark(len(self.settings) - 1)
        return setting.text(self._scalars)

    def _address(self, name: str, address: ir.Expr) -> str:
        return self._setting(Setting(f"{name}_at", address, is_address=True))

    def _write_Place(self, step: ir.Place) -> None:
        self._call("TASSIGN", self._names[step.tile], self._address(step.tile.name, step.address))

    def _position(self, step: ir.ReadElement | ir.WriteElement) -> str:
        """An offset into a tile, or a pointer into a tensor."""
        buffer, row, col = step.buffer, step.row, step.col
        if isinstance(buffer, ir.View):
            return self._pointers.pointer(buffer, row, col)
        return self._text(col * buffer.shape[0] + row if is_column_major(buffer) else row * buffer.shape[1] + col)

    def _write_ReadElement(self, step: ir.ReadElement) -> None:
        buffer, dtype = step.buffer, step.variable.dtype
        if step in self._inline_reads:
            self._names.spell(step.variable, f"int_at({self._names[buffer]}, {self._position(step)})")
            return
        if isinstance(buffer, ir.Tile):
            value = f"{self._names[buffer]}.GetValue({self._position(step)})"
        elif buffer.tensor.memory in self._written:
            value = f"load_scalar({self._position(step)})"
        else:
            value = f"{self._pointers.start(buffer)}[{self._text(self._pointers.offset(buffer, step.row, step.col))}]"
        self._assign(step.variable, converted(value, buffer.dtype, dtype) if is_float(dtype) else value)

    def _write_TestSignal(self, step: ir.TestSignal | ir.LatestTransfer | ir.TestTransfer) -> None:
        self._assign(step.variable, self._devices.answer(step))

    _write_LatestTransfer = _write_TestTransfer = _write_TestSignal

    def _write_WriteElement(self, step: ir.WriteElement) -> None:
        callee = f"{self._names[step.buffer]}.SetValue" if isinstance(step.buffer, ir.Tile) else "store_scalar"
        self._call(callee, self._position(step), self._scalars.as_type(step.value, step.buffer.dtype))

    def _global(self, view: ir.View, by_columns: bool, may_be_unnamed: bool = False) -> str:
        base = base_of(view)
        stride = self._pointers.stride(base, by_columns) * (base.dtype.itemsize // view.dtype.itemsize)
        start = self._pointers.pointer(base)
        if base.dtype != view.dtype:
            start = f"reinterpret_cast<__gm__ {element_type(view.dtype)}*>({start})"
        if may_be_unnamed and not by_columns and view.rows is ir.ONE and stride is view.cols:
            return f"row_at({start}, {self._text(view.cols)})"
        parts = start, f"{{{self._text(view.rows)}, {self._text(view.cols)}}}", f"{{{self._text(stride)}}}"
        name = self._names.fresh(f"{view.name}_view")
        self._call(f"Global{'Columns' if by_columns else 'Rows'}<{element_type(view.dtype)}> {name}", *parts)
        return name

    def _operand_texts(self, call: ir.Call, given: dict[str, Any]) -> dict[str, str]:
        form, texts = call.form, {}
        scalars = {part.name: part for part in form.operands if part.kind is Kind.SCALAR}
        tiles = (value for value in given.values() if isinstance(value, ir.Tile))
        by_columns = Trait.TRANSFER in form.traits and moves_by_columns(next(tiles))
        typed = named_types(form, given)
        for name, value in given.items():
            if name == "executed":
                texts[name] = self._names.fresh("executed", "executed_list")
                self._line(f"MrgSortExecutedNumList {texts[name]};")
            elif isinstance(value, ir.View):
                texts[name] = self._global(value, by_columns, Trait.TRANSFER in form.traits and name not in typed)
            elif isinstance(value, ir.Tile):
                texts[name] = text = self._operands.text(form, name, given, self._kernel.known_at[call])
                if not text.isidentifier() and name in typed:  # decltype needs a name.
                    texts[name] = self._names.fresh(f"{value.name}_view")
                    self._line(f"auto {texts[name]} = {text};")
            elif name == "pre_quant":
                texts[name] = f"quant_scale<{element_type(given['dst'].dtype)}>({self._text(value)})"
            elif name in scalars:
                part = scalars[name]
                texts[name] = self._scalars.as_type(
                    value, given[part.like].dtype if part.like else given.get("element", part.dtype)
                )
        return texts

    def _write_Call(self, call: ir.Call) -> None:
        if form_of(call):
            self._invoke(self._devices.invocations(call))
            return
        given, debugging = seen_arguments(call), Trait.DEBUGGING in call.form.traits
        self.lines += ["#if defined(_DEBUG) || defined(__CPU_SIM)"] * debugging
        carriers = Carriers(call.form, given, self._operand_texts(call, given), self._names, self._target)
        texts = carriers.texts
        self.lines += (self._indent + line for line in carriers.lines)
        self.lines += (self._indent + line for line in modes.ahead_of(call, self._target, self._written))
        template, arguments = call_parts(call.form, texts, given)
        if deduces_types(call.form):
            template = [part for part in template if not part.startswith("decltype")]
        for name in self._names.parameters.values() if isinstance(self._names, FunctionNames) else ():
            template = [part.replace(f"decltype({name})", f"std::decay_t<decltype({name})>") for part in template]
        self._invoke([Invocation(call.form.chip.overload_of or call.form.name, tuple(arguments), tuple(template))])
        self.lines += (self._indent + line for line in modes.after(call, self._target))
        self.lines += ["#endif"] * debugging
        if given.get("exhausted") and call.arguments["executed"] is not None:
            lists = sum(operand.access.reads for operand in call.form.operands)
            self._call(f"store_counts<{lists}>", self._names[call.arguments["executed"]], texts["executed"])

    def _flag(self, callee: str, step: ir.SetFlag | ir.WaitFlag) -> None:
        flag = f"EVENT_ID{step.flag.value}" if step.flag.is_const else f"static_cast<event_t>({self._text(step.flag)})"
        self._call(callee, f"PIPE_{step.source.name}", f"PIPE_{step.target.name}", flag)

    def _write_SetFlag(self, step: ir.SetFlag) -> None:
        if step in self._events:
            self._call(
                f"pipe_event<PIPE_{step.source.name}, PIPE_{step.target.name}>",
                self._setting(Setting("flag", step.flag, is_address=False)),
            )
        else:
            self._flag("set_flag", step)

    def _write_WaitFlag(self, step: ir.WaitFlag) -> None:
        self._flag("wait_flag", step)

    def _write_PipeBarrier(self, step: ir.PipeBarrier) -> None:
        if step.pipe is not ir.Pipe.S and (step.pipe, self._target) != (ir.Pipe.V, "a5"):  # These run in order.
            self._call("pipe_barrier", f"PIPE_{step.pipe.name}")

    def _write_SyncAll(self, step: ir.SyncAll) -> None:
        everyone = "Mix" if self._core else "AICOnly" if self._cube else "AIVOnly"
        kind = f"SyncCoreType::{step.kind.name if step.kind and self._core else everyone}"
        if step.counter:
            arguments = self._global(step.counter, by_columns=False), self._text(step.count)
            self._invoke([Invocation("SYNCALL", arguments, ("SyncAllMode::Soft", kind))])
        else:
            self._call(f"SYNCALL<{kind}>" if self._core or self._cube else "SYNCALL")

    def _write_SetCoreFlag(self, step: ir.CoreFlag) -> None:
        self._invoke(flag_calls(step, self._core, self._target, self._scalars))

    def _write_OpenFifo(self, step: ir.OpenFifo) -> None:
        ring = self._pointers.pointer(step.ring) if step.ring else "nullptr"
        declared = f"{self._fifos.type_of(step.fifo)} {self._names.declare(step.fifo, step.fifo.name)}"
        self._call(declared, ring, self._text(step.c2v_base), self._text(step.v2c_base))

    def _write_Push(self, step: ir.FifoCall) -> None:
        self._invoke(self._fifos.calls(step))

    _write_WaitCoreFlag = _write_SetCoreFlag
    _write_Allocate = _write_Pop = _write_Free = _write_Push

    def _write_If(self, step: ir.If, keyword: str = "if") -> None:
        condition, then, otherwise = step.condition, step.then, step.otherwise
        if not then:
            condition, then, otherwise = negated(condition), otherwise, []
        with self._braces(f"{keyword} ({self._text(condition)})"):
            self._block(then)
        if len(otherwise) == 1 and isinstance(otherwise[0], ir.If) and otherwise[0] not in self._declarations.ahead:
            self._write_If(otherwise[0], "else if")
        elif otherwise:
            with self._braces("else"):
                self._block(otherwise)

    def _write_For(self, loop: ir.For) -> None:
        changed = changed_in(loop.body)
        start, bounds = self._text(loop.start), []
        for role, bound in (("stop", loop.stop), ("step", loop.step)):
            bounds.append(self._scalars.comparable(bound))
            if bound.leaves & changed:
                bounds[-1] = self._names.fresh(f"{loop.variable.payload}_{role}")
                self._line(f"const int64_t {bounds[-1]} = {self._text(bound)};")
        with self._names.scope():
            name, (stop, step) = self._declare_as(loop.variable, loop.variable.payload), bounds
            rising, falling = f"{name} < {stop}", f"{name} >= 0" if stop == "-1" else f"{name} > {stop}"
            test = (
                rising
                if is_positive(loop.step)
                else falling
                if loop.step.is_const
                else f"{step} > 0 ? {rising} : {falling}"
            )
            advance = {"1": f"++{name}", "-1": f"--{name}"}.get(step, f"{name} += {step}")
            with self._braces(f"for (int64_t {name} = {start}; {test}; {advance})"):
                self._block(loop.body)

    def _write_Loop(self, loop: ir.Loop) -> None:
        condition, body = ir.TRUE, loop.body
        match body:
            case [ir.If(condition=finished, then=[ir.Break()], otherwise=[]), *rest]:
                condition, body = negated(finished), rest
        with self._braces(f"while ({self._text(condition)})"):
            self._block(body)

    def _write_Scope(self, scope: ir.Scope) -> None:
        label = self._labels.declare(scope.label, "done")
        with self._braces(""):
            self._block(scope.body)
        self._line(f"{label}:;")

    def _write_Invoke(self, call: Invoke) -> None:
        function, names, definitions = call.function, FunctionNames(self._names), self._kernel.definitions
        for tensor in function.tensors:
            names.add_parameter(tensor, tensor.name)
        for thing in call.shared:
            names.add_parameter(thing, thing.name if isinstance(thing, ir.Tile) else thing.payload)
        body = _Body(self._kernel, function.body, names, function.start, call.shared)
        name, things, settings = definitions.add(call, names, body.lines, body.settings)
        callee = f"{definitions.namespace}::{name}"
        if call.result is not None:
            hint = f"{name}_result" if is_unnamed(call.result) and call.result.dtype == BOOL else None
            callee = f"{self._assigned(call.result, hint)} = {callee}"
        self._call(callee, *(self._names[thing] for thing in things), *map(self._setting, settings))

    def _write_Give(self, step: Give) -> None:
        self._line("return;" if step.value is None else f"return {self._text(step.value)};")

    def _write_Leave(self, step: ir.Leave) -> None:
        self._line(f"goto {self._labels[step.label]};")

    def _write_Break(self, step: ir.Break) -> None:
        self._line("break;")

    def _write_Continue(self, step: ir.Continue) -> None:
        self._line("continue;")

    def _write_Return(self, step: ir.Return) -> None:
        self._line("return;")
