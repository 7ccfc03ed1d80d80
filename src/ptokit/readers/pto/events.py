"""Flags and barriers, within a core and between cores."""

from __future__ import annotations

from ptokit import ir
from ptokit.dtypes import I32
from ptokit.lang import groups
from ptokit.readers.pto import literals, pointers
from ptokit.readers.pto.patterns import reads
from ptokit.readers.pto.syntax import Op, Unreadable
from ptokit.readers.pto.translator import Translator
from ptokit.readers.pto.values import Strided, Value, index

FLAG_OPS = "pto.set_flag pto.wait_flag pto.set_flag_dyn pto.wait_flag_dyn pto.record_event pto.wait_event"
CORE_FLAG_OPS = " ".join(
    f"pto.{name}" for verb in ("set", "wait") for name in (f"sync.{verb}", f"{verb}_cross_block", f"{verb}_intra_block")
)
# `record_event` and `barrier_sync` name a kind of work in place of its pipe.
_WORK = {
    "TLOAD": ir.Pipe.MTE2,
    "TSTORE_ACC": ir.Pipe.FIX,
    "TSTORE_VEC": ir.Pipe.MTE3,
    "TMOV_M2L": ir.Pipe.MTE1,
    "TMOV_M2S": ir.Pipe.FIX,
    "TMOV_M2B": ir.Pipe.MTE1,
    "TMOV_M2V": ir.Pipe.V,
    "TMOV_V2M": ir.Pipe.FIX,
    "TMATMUL": ir.Pipe.M,
    "TVEC": ir.Pipe.V,
    "TVECWAIT_EVENT": ir.Pipe.V,
}
_MODES = {"0": ir.Peers.SameKind, "1": ir.Peers.BothVectors, "2": ir.Peers.Partners}
_SECOND_VECTOR = 16  # What an a5 cube core adds to a flag's id to mean its second vector core.


def _pipe(text: str) -> ir.Pipe:
    return _WORK.get(literals.word(text)) or literals.member(text, ir.Pipe)


@reads(FLAG_OPS, "[#source, #target, #event]", "[#source, #target, %flag]")
def _flag(reader: Translator, op: Op, source: str, target: str, event: str = "", flag: Value | None = None) -> None:
    number = index(flag) if flag else ir.const(literals.integer(literals.word(event).removeprefix("EVENT_ID")))
    reader.builder.emit((ir.WaitFlag if "wait" in op.name else ir.SetFlag)(_pipe(source), _pipe(target), number))


@reads("pto.barrier pto.barrier_sync", "#pipe", "[#pipe]")
def _barrier(reader: Translator, op: Op, pipe: str) -> None:
    reader.builder.emit(ir.PipeBarrier(_pipe(pipe)))


@reads(CORE_FLAG_OPS, "#pipe, $flag")
def _core_flag(reader: Translator, op: Op, pipe: str, flag: Value) -> None:
    builder, statement = reader.builder, ir.WaitCoreFlag if "wait" in op.name else ir.SetCoreFlag
    number = index(flag)
    if reader.chip == "a5" and reader.core is ir.CoreKind.Cube and "cross" not in op.name:
        branch = builder.emit(ir.If(number < _SECOND_VECTOR, [], []))
        for block, peers in zip(branch.blocks(), (ir.Peers.Vector0, ir.Peers.Vector1), strict=True):
            with builder.inside(block):
                first = _SECOND_VECTOR if peers is ir.Peers.Vector1 else 0
                builder.emit(statement(_pipe(pipe), number - first, peers))
        if branch.condition.is_const:
            builder.block[-1:] = branch.then if branch.condition.value else branch.otherwise
        return
    mode = literals.choice(op.attributes.get("ffts_mode", "0" if "cross" in op.name else "2"), _MODES)
    builder.emit(statement(_pipe(pipe), number, ir.Peers.Partners if "wait" in op.name else _MODES[mode]))


@reads("pto.syncall", "({%workspace {, %count} : !...}) mode = #mode, core_type = #kind")
def _sync_all(
    reader: Translator, op: Op, mode: str, kind: str, workspace: Value | None = None, count: Value | None = None
) -> None:
    counter = None
    if literals.choice(mode, ("hard", "soft")) == "soft":
        if workspace is None:
            raise Unreadable("a soft pto.syncall needs a workspace")
        counter = pointers.element(reader, workspace.start if isinstance(workspace, Strided) else workspace)
        if counter.dtype != I32:
            raise Unreadable(f"the workspace of pto.syncall holds i32, not {counter.dtype}")
    groups.sync_all(reader.builder, literals.member(kind, ir.SyncCoreType), counter, index(count) if count else 0)


@reads("pto.cmo.cacheinvalid", "%view single_cache_line : !", "all #")
@reads("pto.fence.barrier_all", "#")
@reads("pto.set_ffts", "%view : !")
def _no_effect(reader: Translator, op: Op, view: Value | None = None) -> None:
    """These keep a chip's scalar cache and its flag registers in step with memory, which ptokit does not model."""
