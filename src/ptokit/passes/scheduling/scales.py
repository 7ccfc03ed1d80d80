"""A chip ignores the address of a tile of scales, and reads them at one that it works out from their factor's."""

from __future__ import annotations

from collections.abc import Mapping

from ptokit import ir
from ptokit.errors import KernelError
from ptokit.isa.targets import ALIGNMENT, SCALE_ADDRESS_SHIFT

SCALE_BUFFERS = (ir.TileType.ScaleLeft, ir.TileType.ScaleRight)
FACTOR_ALIGNMENT = ALIGNMENT << SCALE_ADDRESS_SHIFT


def factors_of_scales(block: ir.Block) -> dict[ir.Tile, ir.Tile]:
    """For each tile of scales that a product reads, the factor with which it must be placed."""
    factors: dict[ir.Tile, ir.Tile] = {}
    scales: dict[ir.Tile, ir.Tile] = {}
    for call in (step for step in ir.walk(block) if isinstance(step, ir.Call)):
        for scale, factor in (map(call.arguments.__getitem__, pair) for pair in call.form.chip.scales.items()):
            rule = f"a chip finds the scales of {factor.name} at its address >> {SCALE_ADDRESS_SHIFT}"
            if factors.setdefault(scale, factor) is not factor or scales.setdefault(factor, scale) is not scale:
                raise KernelError(f"{rule}, so each factor needs one scale tile of its own", call.location)
            if scale.nbytes << SCALE_ADDRESS_SHIFT > factor.nbytes + -factor.nbytes % FACTOR_ALIGNMENT:
                raise KernelError(f"{rule}, where {scale.name} is too large; declare it smaller", call.location)
    return factors


def scale_addresses(
    tiles: list[ir.Tile], factors: Mapping[ir.Tile, ir.Tile], starts: Mapping[ir.Tile, int]
) -> dict[ir.Tile, int]:
    """Given where the factors start. Scales that no product reads come after the others."""
    addresses = {scale: starts[factor] >> SCALE_ADDRESS_SHIFT for scale, factor in factors.items()}
    for tile in (tile for tile in tiles if tile.loc in SCALE_BUFFERS and tile not in factors):
        top = max((start + other.nbytes for other, start in addresses.items() if other.loc is tile.loc), default=0)
        addresses[tile] = top + -top % ALIGNMENT
    return addresses
