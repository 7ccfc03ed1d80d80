"""What is left after rewriting, and a chip still cannot run."""

from ptokit import ir
from ptokit.dtypes import F64, FLOAT8S
from ptokit.errors import KernelError
from ptokit.passes.ascend.aliases import seen_arguments
from ptokit.passes.ascend.layouts import are_plain
from ptokit.passes.liveness import Liveness
from ptokit.passes.scheduling.pipes import tiles_of
from ptokit.passes.unissued import is_issued

_SCALE_BITS_DROPPED = 13


def is_cube_kernel(program: ir.Program) -> bool:
    if program.core:
        return program.core is ir.CoreKind.Cube
    return any(tile.loc is not ir.TileType.Vec for step in ir.walk(program.body) for tile in tiles_of(step))


def _refusal(reason: str, step: ir.Statement, target: str | None) -> KernelError:
    return KernelError(f"this cannot be exported for {target}: {reason}", step.location)


def check_instructions(block: ir.Block, target: str) -> None:
    liveness = Liveness(block)
    for step in ir.walk(block):
        reason = None
        if isinstance(step, ir.Call) and is_issued(step):
            reason = _call_reason(step, liveness)
        elif isinstance(step, ir.ReadElement | ir.WriteElement):
            reason = _element_reason(step.buffer)
        if reason:
            raise _refusal(reason, step, target)


def _element_reason(buffer: ir.Buffer) -> str | None:
    if buffer.dtype in (F64, *FLOAT8S):
        return f"the scalar unit has no {buffer.dtype}; convert {buffer.name} to float32"
    if isinstance(buffer, ir.Tile) and not are_plain(buffer):
        return f"the scalar unit reaches only unboxed Vec tiles; move {buffer.name} into one"
    return None


def _call_reason(call: ir.Call, liveness: Liveness) -> str | None:
    arguments = call.arguments
    scale = arguments.get("pre_quant")
    if "fp" in arguments or (scale is not None and (not scale.is_const or scale.payload % (1 << _SCALE_BITS_DROPPED))):
        return "a chip cuts a scale to 10 bits of mantissa; pass one constant that has no more, or store it unscaled"
    if arguments.get("executed") in liveness.after[call] and not arguments["exhausted"]:
        return "a chip counts the records that it took only with exhausted=True; pass that, or do not read the counts"
    return call.form.chip.refusal(**call.form.declared(seen_arguments(call)))
