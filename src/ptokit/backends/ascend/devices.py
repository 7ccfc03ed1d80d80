"""The instructions between devices as C++."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ptokit import ir
from ptokit.backends.ascend.expressions import Scalars, element_type
from ptokit.backends.ascend.groups import Invocation
from ptokit.backends.ascend.text import Names
from ptokit.dtypes import I32
from ptokit.isa import devices
from ptokit.isa.enums import AtomicType

HEADER, CHECK_HEADER = "ptokit-devices.hpp", "ptokit-devices-check.hpp"


def peers_of(tensor: ir.Tensor) -> tuple[ir.Tensor, str]:
    """How `Names` knows the table of the tensor's address on each device."""
    return tensor, "peers"


def _session_of(scratch: ir.Buffer) -> tuple[ir.Buffer, str]:
    return scratch, "session"


class DeviceCalls:
    """`declare_view` writes a view's declaration and gives its name, and `pointer` gives its address."""

    def __init__(
        self,
        names: Names,
        scalars: Scalars,
        declare_view: Callable[[ir.View], str],
        pointer: Callable[[ir.View], str],
    ) -> None:
        self._names, self._scalars, self._view, self._pointer = names, scalars, declare_view, pointer

    def session_declarations(self, body: ir.Block) -> Iterator[str]:
        for step in ir.walk(body):
            if isinstance(step, ir.Call) and step.form is devices.OPEN_SESSION:
                yield f"TransferSession {self._names.declare(_session_of(step.arguments['session']), 'session')};"

    def answer(self, read: ir.TestSignal | ir.LatestTransfer | ir.TestTransfer) -> str:
        if isinstance(read, ir.TestSignal):
            assert isinstance(read.buffer, ir.View)
            return f"comm::TTEST({', '.join(self._signal(read.buffer, read.value, read.cmp))})"
        session = self._names[_session_of(read.buffer)]
        if isinstance(read, ir.LatestTransfer):
            return f"{session}.latest.handle"
        return f"{session}.has_ended({self._scalars.text(read.handle)})"

    def invocations(self, call: ir.Call) -> Iterator[Invocation]:
        form, given, names = devices.form_of(call), call.arguments, self._names
        assert form is not None
        callee = form.name.replace(".", "::")
        if form.is_staged:
            yield from self._staged(callee, call)
        elif form.uses_signal:
            yield Invocation(callee, self._signal(*given.values()))
        elif form is devices.OPEN_SESSION:
            arguments = names[given["session"]], self._pointer(given["workspace"])
            yield Invocation(f"{names[_session_of(given['session'])]}.open", arguments)
        elif form is devices.FINISH:
            yield Invocation(f"{names[_session_of(given['session'])]}.finish", (self._scalars.text(given["handle"]),))
        else:
            session, views = names[_session_of(given["session"])], []
            for side in ("dst", "src"):
                view: ir.View = given[side]
                views.append(names.fresh(f"{view.name}_run"))
                size = self._scalars.text(view.rows * view.cols)
                yield Invocation(f"auto {views[-1]} = one_run", (self._pointer(view), size))
            yield Invocation(f"{session}.latest = {callee}", (*views, f"{session}.state"))

    def _signal(self, signal: ir.View, value: ir.Expr, mode: ir.NotifyOp | ir.WaitCmp) -> tuple[str, ...]:
        return self._view(signal), self._scalars.as_type(value, I32), f"comm::{type(mode).__name__}::{mode.name}"

    def _staged(self, callee: str, call: ir.Call) -> Iterator[Invocation]:
        """The library takes a tile's valid region as it is for a single chunk, and changes it for several."""
        given, text = call.arguments, self._scalars.text
        arguments = [self._view(given[side]) for side in ("dst", "src") if side in given]
        members = devices.members_in(given)
        if members:
            views, group = self._names.fresh("members"), self._names.fresh("group")
            kind = f"GlobalRows<{element_type(members[0].dtype)}>"
            yield Invocation(f"auto {views} = views_of", tuple(map(self._view, members)))
            counted = f"{views}.each", str(len(members)), text(given["root"])
            yield Invocation(f"comm::ParallelGroup<{kind}> {group}", counted)
            arguments.insert(0, group)
        moved = members[0] if members else given["src"]
        for tile in (value for value in given.values() if isinstance(value, ir.Tile)):
            arguments.append(f"chunk_for({self._names[tile]}, {text(moved.rows)}, {text(moved.cols)})")
        arguments += [f"comm::ReduceOp::{given['op'].name}"] if "op" in given else []
        adds = given.get("atomic") is AtomicType.AtomicAdd
        yield Invocation(callee, tuple(arguments), ("AtomicType::AtomicAdd",) * adds)
