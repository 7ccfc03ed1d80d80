"""Follow what the set-up instructions latch, and stop a TIMG2COL that would use a stale register."""

from __future__ import annotations

from collections.abc import Iterator

from ptokit import ir
from ptokit.dtypes import F64, I64, is_float
from ptokit.isa.conv_tiles import DOUBLED_ON_A2A3, FIELDS, LATCHED_BY
from ptokit.isa.enums import SetFmatrixMode
from ptokit.isa.traits import Trait
from ptokit.passes.rewriting import rewritten

_SETTERS = {field: name for name, fields in LATCHED_BY.items() for field in fields}
_B_MODES = (SetFmatrixMode.FMATRIX_B_AUTO, SetFmatrixMode.FMATRIX_B_MANUAL)
_AUTO_MODES = (SetFmatrixMode.FMATRIX_A_AUTO, SetFmatrixMode.FMATRIX_B_AUTO)


def with_auto_mode(mode: SetFmatrixMode) -> SetFmatrixMode:
    """The mode that latches into the same registers by itself."""
    return _AUTO_MODES[mode in _B_MODES]


def _initial(field: str) -> ir.Expr:
    return ir.const(FIELDS[field].default, F64 if field == "pad_value" else I64)


def _latched(field: str, value: ir.Expr, held: ir.Expr, call: ir.Call, bank: str) -> ir.Condition:
    mend = f"call {_SETTERS[field]} after changing it{' with a B mode' * (bank == 'B')}, or use an AUTO mode"
    start = f"{call.form.name}: {field} was changed but never latched"
    if is_float(held.dtype):
        return ir.Condition(value.eq(held) | (value.ne(value) & held.ne(held)), f"{start}; {mend}", (ir.ZERO,))
    return ir.Condition(value.eq(held), f"{start}: it is {{}}, and register {bank} holds {{}}; {mend}", (value, held))


class Registers:
    """One core's registers. `held` has the value of each that has been used, by its bank and field."""

    def __init__(self, target: str | None) -> None:
        self._target = target
        self.held: dict[tuple[str, str], ir.Expr] = {}

    def steps(self, call: ir.Call) -> Iterator[tuple[tuple[str, str], ir.Expr, ir.Condition | None]]:
        """Each register that a call concerns, its field's value, and what must hold, or None if the call latches it."""
        if not call.form.traits & (Trait.LATCHES | Trait.PATCHES):
            return
        mode, sets_up = call.arguments["mode"], Trait.LATCHES in call.form.traits
        if sets_up and mode in _AUTO_MODES:
            return
        for field in (field for field in _SETTERS if field in call.arguments):
            bank = "B" if mode in _B_MODES and (self._target != "a2a3" or field in DOUBLED_ON_A2A3) else "A"
            held = self.held.setdefault((bank, field), self._start(bank, field))
            given = call.arguments[field]
            value = ir.const(given.value, held.dtype) if given.is_const else given.convert(held.dtype)
            latches = sets_up or mode in _AUTO_MODES
            yield (bank, field), value, None if latches else _latched(field, value, held, call, bank)

    def _start(self, bank: str, field: str) -> ir.Expr:
        return _initial(field)


class _InVariables(Registers):
    def _start(self, bank: str, field: str) -> ir.Expr:
        return ir.variable(f"latched_{field}_{bank.lower()}", _initial(field).dtype)


def with_latch_checks(block: ir.Block, target: str | None) -> ir.Block:
    """The registers become variables, so that every back end reports the same fault."""
    if not any(isinstance(step, ir.Call) and Trait.PATCHES in step.form.traits for step in ir.walk(block)):
        return block
    registers = _InVariables(target)

    def rule(_: ir.Statement, step: ir.Statement) -> Iterator[ir.Statement]:
        for register, value, condition in registers.steps(step) if isinstance(step, ir.Call) else ():
            if condition is None:
                yield ir.Assign(registers.held[register], value, location=step.location)
            else:
                yield ir.Check(condition, location=step.location)
        yield step

    body = rewritten(block, rule)
    return [*(ir.Assign(variable, _initial(field)) for (_, field), variable in registers.held.items()), *body]
