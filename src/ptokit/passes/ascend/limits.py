"""What a chip's transfers and cores can count up to. Past a limit the library cuts a number short, and says nothing."""

from collections.abc import Iterator

from ptokit import ir
from ptokit.isa import devices
from ptokit.isa.targets import ALIGNMENT, TARGETS
from ptokit.isa.traits import Trait
from ptokit.passes.ascend.aliases import seen_arguments
from ptokit.passes.rewriting import rewritten

_MOST_BURSTS = 4095  # The rows that one transfer moves on a2a3.
_MOST_16_BITS = (1 << 16) - 1
# What the host's C++ can say without the kernel's helper functions.
_HOST_OPERATIONS = ("const", "extent", "core_count", "add", "sub", "mul", "and", "or", "eq", "lt", "le")


class Limit(ir.Condition):
    """A condition that the exported code tests too, in every build. Its message takes no values."""


def is_known_at_launch(step: ir.Statement) -> bool:
    """Whether a statement checks a limit on the tensors' extents and the number of cores alone."""
    if not isinstance(step, ir.Check) or not isinstance(step.condition, Limit):
        return False
    return all(node.op in _HOST_OPERATIONS for node in ir.nodes(step.condition.holds))


def line_stride(view: ir.View, by_columns: bool) -> ir.Expr:
    """The elements from one row, or one column, of a view to the next, in a C-ordered tensor."""
    outer, inner = (1, 0) if by_columns else (0, 1)
    return view.shape[inner] if view.axes[outer] is None or view.shape[outer] is ir.ONE else view.dense_stride(outer)


def moves_by_columns(tile: ir.Tile) -> bool:
    """Whether a transfer pairs the tile with a matrix whose columns are contiguous."""
    if tile.inner_layout is ir.SLayout.NoneBox:
        return tile.layout is ir.BLayout.ColMajor
    return tile.inner_layout is ir.SLayout.ColMajor


def _stride_limits(tile: ir.Tile, view: ir.View, target: str) -> Iterator[Limit]:
    size, stride = view.dtype.itemsize, line_stride(view, moves_by_columns(tile))
    most, mend = ((1 << 32) - 1) // max(size, 2), "move them one by one"  # It is an int, and then bytes in 32 bits.
    if target == "a2a3" and tile.loc is ir.TileType.Mat:
        mend = "store it in narrower panels"
        if tile.inner_layout is ir.SLayout.NoneBox:
            most, block = _MOST_16_BITS * ALIGNMENT // size, ALIGNMENT // size
            yield Limit((stride & block - 1).eq(0), f"{tile.name} needs {view.name}'s rows to be whole 32-byte blocks")
        else:
            most = _MOST_16_BITS
    yield Limit(stride <= most, f"{view.name}'s rows may be at most {most} elements apart on {target}; {mend}")


def _transfer_limits(tile: ir.Tile, view: ir.View, target: str) -> Iterator[Limit]:
    outer = int(moves_by_columns(tile))
    lines, length = (tile.cols, tile.rows) if outer else (tile.rows, tile.cols)
    if tile.shape[outer] == 1:
        return
    if view.axes[outer] is not None and view.shape[outer] is not ir.ONE:
        yield from _stride_limits(tile, view, target)
    if target == "a2a3" and tile.inner_layout is ir.SLayout.NoneBox:
        if tile.shape[outer] > _MOST_BURSTS:
            yield Limit(lines <= _MOST_BURSTS, f"a2a3 moves at most {_MOST_BURSTS} rows at once; shorten {tile.name}")
        if tile.loc is ir.TileType.Mat:
            message = f"a2a3 moves only whole 32-byte blocks of {tile.name}; widen its valid region, or box it"
            yield Limit((length & ALIGNMENT // tile.dtype.itemsize - 1).eq(0), message)


def _limits(step: ir.Statement, target: str, cores: int) -> Iterator[Limit]:
    between = devices.form_of(step)
    if isinstance(step, ir.SyncAll | ir.TestSignal) or (between and between.blocks):
        title = "SYNCALL" if isinstance(step, ir.SyncAll) else "waiting for a signal"
        message = (
            f"deadlock: {title} needs all cores at once, but {target} has {cores}; run with cores={cores} or fewer"
        )
        yield Limit(cores >= ir.CORE_COUNT, message)
    elif isinstance(step, ir.Call) and between and between.is_staged:
        for operand in step.arguments.values():
            yield from (
                _transfer_limits(step.arguments["stage"], operand, target) if isinstance(operand, ir.View) else ()
            )
    elif isinstance(step, ir.Call) and Trait.TABLE in step.form.traits:
        table = step.arguments["table"]
        message = f"{target} counts a table's elements in 32 bits; pass a smaller part of {table.name}"
        yield Limit(table.rows * table.cols < 1 << 32, message)
    elif isinstance(step, ir.Call) and Trait.TRANSFER in step.form.traits:
        given = seen_arguments(step)
        tile, view = (given["src"], given["dst"]) if isinstance(given["dst"], ir.View) else (given["dst"], given["src"])
        yield from _transfer_limits(tile, view, target)


def with_limits(block: ir.Block, target: str, core: ir.CoreKind | None) -> ir.Block:
    """Check each limit ahead of its instruction, or once at the start if the launcher can check it too."""
    cube = any(isinstance(step, ir.Declare) and step.tile.loc is not ir.TileType.Vec for step in ir.walk(block))
    cores = TARGETS[target].cube_cores if cube or core else TARGETS[target].vector_cores
    at_launch: dict[ir.Expr, ir.Statement] = {}

    def rule(_: ir.Statement, statement: ir.Statement) -> Iterator[ir.Statement]:
        checks = (ir.Check(limit, location=statement.location) for limit in _limits(statement, target, cores))
        for step in (*checks, statement):
            if not is_known_at_launch(step):
                yield step
            elif isinstance(step, ir.Check) and step.condition.holds is not ir.TRUE:
                at_launch.setdefault(step.condition.holds, step)

    body = rewritten(block, rule)
    return [*at_launch.values(), *body]
