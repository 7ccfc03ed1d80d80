"""The rules of the pipes, shared by the passes that write events and the simulator that checks them."""

from ptokit import ir
from ptokit.ir import Pipe
from ptokit.isa.devices import form_of
from ptokit.isa.traits import Trait

PIPES: tuple[Pipe, ...] = tuple(pipe for pipe in Pipe if pipe is not Pipe.ALL)
TRANSFER_PIPES = frozenset((Pipe.MTE1, Pipe.MTE2, Pipe.MTE3, Pipe.FIX))
ACCESSES = (ir.Call, ir.ReadElement, ir.WriteElement, ir.Push)


def unordered_pipes(target: str | None) -> frozenset[Pipe]:
    """The pipes on which an instruction may start before the one ahead of it has finished."""
    return TRANSFER_PIPES | {Pipe.V} if target == "a2a3" else frozenset((Pipe.MTE2, Pipe.MTE3))


def pipe_of(access: ir.Statement) -> Pipe:
    if isinstance(access, ir.FifoCall):
        return access.pipe
    return access.form.pipe_for(access.arguments) if isinstance(access, ir.Call) else Pipe.S


def is_atomic(access: ir.Statement) -> bool:
    """Whether an instruction updates global memory indivisibly."""
    if not isinstance(access, ir.Call) or form_of(access):  # An atomic TPUT also reads, in the ordinary way.
        return False
    mode = access.arguments.get("atomic")
    return Trait.ATOMIC in access.form.traits or (mode is not None and bool(mode.value))


def tiles_of(statement: ir.Statement) -> list[ir.Tile]:
    if not isinstance(statement, ACCESSES):
        return []
    return [effect.buffer for effect in ir.effects(statement) if isinstance(effect.buffer, ir.Tile)]
