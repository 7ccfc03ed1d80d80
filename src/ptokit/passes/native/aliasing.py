"""Refuse, for native code, a manual kernel whose results depend on its addresses.

Native code gives every tile storage of its own, so TASSIGN cannot bring data into a tile there.
"""

from ptokit import ir
from ptokit.errors import KernelError
from ptokit.passes.liveness import Liveness

_WHY = "only the simulator and the Ascend export honour addresses"


def refuse_address_dependence(program: ir.Program) -> None:
    if program.manual:
        _check(program.body, Liveness(program.body), {}, frozenset())


def _check(block: ir.Block, liveness: Liveness, written: dict[ir.Tile, bool], looped: frozenset[ir.Tile]) -> None:
    """`looped` holds the tiles that an earlier round of an enclosing loop may have written."""
    for statement in block:
        if isinstance(statement, ir.Declare):
            written[statement.tile], looped = False, looped - {statement.tile}
        elif isinstance(statement, ir.Place):
            tile = statement.tile
            if tile in liveness.after[statement] and (written[tile] or tile in looped):
                raise KernelError(
                    f"{tile.name} is moved here and then read, but {_WHY}; declare a tile for each address",
                    statement.location,
                )
        for used, reads, writes in ir.effects(statement):
            if isinstance(used, ir.Tile) and reads and not (writes or written[used] or used in looped):
                raise KernelError(
                    f"{used.name} is read before it is written, and {_WHY}; copy another tile's bytes with TRESHAPE",
                    statement.location,
                )
        if not statement.blocks():
            written.update(dict.fromkeys(_written_by([statement]), True))
        again = _written_by(statement.body) if isinstance(statement, ir.For | ir.Loop) else frozenset()
        for nested in statement.blocks():
            _check(nested, liveness, written, looped | again)


def _written_by(block: ir.Block) -> frozenset[ir.Tile]:
    effects = (effect for statement in ir.walk(block) for effect in ir.effects(statement))
    return frozenset(tile for tile, _, writes in effects if writes and isinstance(tile, ir.Tile))
