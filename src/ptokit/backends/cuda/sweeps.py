"""The loop of a sweep (see `teams.swept_load`), which is how a long row is searched or counted.

Nothing is stored by column, so a thread can take up to 32 columns with all of their loads in flight, and the turns can
start a few columns early, where the row's address is a multiple of 16 bytes. A *group* of lanes shares a stretch pack
by pack, which keeps their loads side by side.
"""

from __future__ import annotations

import contextlib

from ptokit import ir
from ptokit.backends.cuda.frame import Frame
from ptokit.backends.cuda.loops import Loop
from ptokit.backends.cuda.teams import PACK_BYTES, most_cols
from ptokit.backends.cuda.values import Values

_NARROW_LOADS = 8


class Sweep(Loop):
    def __init__(self, frame: Frame, loop: ir.Primitive, load: ir.Expr) -> None:
        super().__init__(frame, loop)
        self.load, self.pack = load, PACK_BYTES // load.dtype.itemsize
        self.spread = f"Spread<{self.pack}, {self.width // self.pack}>"

    def _row(self) -> None:
        code, load, span = self.code, self.load, self.team * self.width
        row = Values(self.frame, {ir.ROW: "i64(row)"}, "cols > 0")
        code.line(f"const i64 step = {row(load.payload.col_stride)};")
        start = row.address(load.payload, load.args[0], ir.substitute(load.args[1], {ir.COL: ir.ZERO}))
        code.line(f"const auto* const start = {start};")
        code.line(f"int early = int(u64(start) % {PACK_BYTES} / sizeof *start);")
        one_turn = (most_cols(self.loop) or span + 1) <= span
        # A second turn would cost more than narrow loads do.
        code.line(f"const bool wide = step == 1{f' && early + cols <= {span}' * one_turn};")
        code.line("if (!wide) early = 0;")
        turns = f"for (int turn = -early; turn < cols; turn += {span})"
        with contextlib.nullcontext() if one_turn else code.braces(turns):
            if one_turn:
                code.line("const int turn = -early;")
            self._turn(row)

    def _turn(self, row: Values) -> None:
        code, spread = self.code, self.spread
        chosen = {step: code.let("u32", "0", "bits") for step in self.steps if isinstance(step, ir.Compress)}
        code.line(f"const int first = turn + {spread}::first(member);")
        with code.braces(f"if (wide && first >= 0 && first + {spread}::offset({self.width - 1}) < cols)"):
            self._elements_of(row, f"{spread}::load(start + first)", self.width, "true", chosen)
        with code.braces("else"):  # At the ends of a row, and in a strided one. Each element needs an address.
            count = min(self.width, max(self.pack, _NARROW_LOADS))
            more = f"done < {self.width} && first + {spread}::offset(done) < cols"
            code.line("#pragma unroll 1")
            with code.braces(f"for (int done = 0; {more}; done += {count})"):
                some = {step: code.let("u32", "0", "bits") for step in chosen}
                code.line(f"const int first = turn + {spread}::first(member) + {spread}::offset(done);")
                is_real = f"u32(first + {spread}::offset(e)) < u32(cols)"
                self._elements_of(row, f"{spread}::load_some<{count}>(start, step, first, cols)", count, is_real, some)
                for step, bits in chosen.items():
                    code.line(f"{bits} |= {some[step]} << done;")
        for step, bits in chosen.items():
            code.line(f"{bits} = {spread}::in_column_order({bits}, member);")
            slot = code.let("int", f"core.claim<{self.team}>(__popc({bits}), {self.totals[step]})")
            code.line("#pragma unroll 1")
            with code.braces(f"for (; {bits}; {bits} &= {bits} - 1)"):
                element = row.inner(known={ir.COL: f"i64(turn + member * {self.width} + __ffs({bits}) - 1)"})
                code.line(f"({element.address(step.dst, ir.ROW, ir.ZERO)})[{slot}++] = {element(step.value)};")

    def _elements_of(self, row: Values, load: str, count: int, is_real: str, chosen: dict[ir.Compress, str]) -> None:
        code, run = self.code, self.code.let("const auto", load)
        with code.braces(f"PTO_EACH(e, {count}) if ({is_real})"):
            known = {ir.COL: f"i64(first + {self.spread}::offset(e))", self.load: f"{run}.at[e]"}
            element = row.inner("true", known)
            for step in self.steps:
                match step:
                    case ir.Let():
                        element.known[step.variable] = element(step.value)
                    case ir.Reduce():
                        total = self.totals[step]
                        code.line(f"{total} = {self.combines[step]}({total}, {element(step.value)});")
                    case ir.Compress():
                        code.line(f"set_if({element(step.where)}, {chosen[step]}, 1u << e);")
                    case ir.Scatter():
                        self._count(element, step, "true")
