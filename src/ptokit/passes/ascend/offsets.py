"""Instructions whose meaning depends on a tile's physical shape, which padding has changed.

These rules see only the author's calls. An offset that another rule computes is already one into padded storage.
"""

from typing import Any

from ptokit import ir
from ptokit.dtypes import F32, I32, signed
from ptokit.isa.enums import CmpMode, GatherAxis, MaskPattern, RoundMode, SaturationMode
from ptokit.isa.families.patterns import PATTERNS
from ptokit.isa.model import Form
from ptokit.isa.targets import ALIGNMENT
from ptokit.isa.traits import Role
from ptokit.passes.ascend.aliases import transposed, viewed
from ptokit.passes.ascend.layouts import is_column_major
from ptokit.passes.ascend.padding import Storage, as_declared, is_padded, storage_of
from ptokit.passes.ascend.sequence import Number, Sequence, only_for, replaces
from ptokit.passes.ascend.terms import Outline, Term, grid


def _across_gaps(offsets: Term, length: Number, pitch: int) -> Term:
    """Offsets into lines that lie back to back, as offsets into lines that start `pitch` apart."""
    if isinstance(length, int) and length == 1:
        return offsets * pitch
    if isinstance(length, int) and length.bit_count() == 1:
        line = offsets >> length.bit_length() - 1
    else:  # The chips divide integers slowly. No buffer is so large that float32 would get the wrong line.
        reciprocal = 1 / length if isinstance(length, int) else 1.0 / ir.maximum(length, 1).convert(F32)
        line = ((offsets.astype(F32) + 0.5) * reciprocal).astype(I32, RoundMode.CAST_FLOOR, SaturationMode.ON)
    return offsets + line * (pitch - length)


def _physical(offsets: Term, storage: Storage) -> Term:
    return _across_gaps(offsets, storage.length, storage.pitch) if storage.has_gaps else offsets


def _by_lines(tile: ir.Tile) -> ir.Tile:
    return transposed(tile) if is_column_major(tile) else tile


def _lacks_type(sequence: Sequence, form: Form, tile: ir.Tile) -> bool:
    return all(dtype.itemsize != tile.dtype.itemsize for dtype in form.types.get(sequence.target, ()))


def _indices(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    """TGATHER and TSCATTER by flat offsets."""
    operand = form.operand_for(Role.ADDRESSED)
    if operand is None or "indices" not in arguments:
        return False
    addressed, indices = arguments[operand.name], arguments["indices"]
    if is_padded(addressed) or indices.dtype.itemsize != 4 or arguments["by_row"]:
        sequence.check_as_written()
    if not arguments["by_row"] and (storage := storage_of(addressed)).has_gaps:
        arguments["indices"] = _physical(Term(sequence, indices, name="offsets").astype(I32), storage).tile
    return False


@replaces("TGATHERB")
def _blocks(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile, offsets: ir.Tile) -> bool:
    storage, per_block = storage_of(src), ALIGNMENT // dst.dtype.itemsize
    if is_padded(src):
        sequence.check_as_written()
    if not (storage.has_gaps or _lacks_type(sequence, form, src) or is_column_major(dst)):
        return False
    sequence.check_as_written()
    columns, pitch = grid(sequence, dst, 0), 1 if is_column_major(offsets) else offsets.shape[1]
    block = (columns >> per_block.bit_length() - 1) * (offsets.shape[0] if is_column_major(offsets) else 1)
    starts = (grid(sequence, dst, pitch, 0) + block).gather(viewed(offsets, I32)) >> dst.dtype.itemsize.bit_length() - 1
    sequence.TGATHER(dst, src, _physical(starts + (columns & per_block - 1), storage).tile)
    return True


@replaces("TGATHER", having="pattern")
def _pack(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile, pattern: MaskPattern, axis: GatherAxis) -> bool:
    """Fill as many whole rows of dst as there are elements for, and then the start of one more."""
    (period, phase), storage = PATTERNS[pattern], storage_of(dst)
    if axis is GatherAxis.COL or not (storage.has_gaps or _lacks_type(sequence, form, dst)):
        return False
    width, count = storage.length, sequence.let("count", src.rows * src.cols // period)
    whole = Outline(dst, count // width, width)
    rest = Outline(dst, 1, count % width, (1, width))

    def kept(part: ir.Tile, start: Number) -> Term:
        places = grid(sequence, part, width * period, period, start * period + phase)
        return (places if src.shape[0] == 1 else _across_gaps(places, src.cols, src.shape[1])).gather(src)

    rows, last = kept(whole, 0), kept(rest, count - rest.cols)
    with sequence.resized(dst, whole.rows, whole.cols):
        rows.into(dst)
    with sequence.when(rest.cols > 0):
        sequence.insert_anywhere(dst, viewed(last.tile, dst.dtype), whole.rows)
    return True


@replaces("TSCATTER", having="pattern")
def _spread(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile, pattern: MaskPattern, axis: GatherAxis) -> bool:
    (period, phase), storage = PATTERNS[pattern], storage_of(src)
    if not (_lacks_type(sequence, form, dst) or (axis is GatherAxis.ROW and storage.has_gaps)):
        return False
    if axis is GatherAxis.ROW:
        along = grid(sequence, dst, dst.cols)
        offsets = _physical(along >> period.bit_length() - 1, storage)
    else:
        along = grid(sequence, dst, 1, 0)
        offsets = (along >> period.bit_length() - 1) * storage.pitch + grid(sequence, dst, 0)
    values = offsets.gather(viewed(src, signed(src.dtype)))
    values.where((along & period - 1).compare(CmpMode.EQ, phase), 0).into(dst)
    return True


@only_for("TGATHER", having="counts")
def _matches(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    """The positions that it lists count rows of the author's width."""
    if is_padded(arguments["dst"]):
        sequence.check_as_written()
    arguments["row_step"] = as_declared(arguments["src"]).shape[1]
    return False


@replaces("TRESHAPE")
def _reshape(sequence: Sequence, form: Form, dst: ir.Tile, src: ir.Tile) -> bool:
    to, source = as_declared(dst), as_declared(src)
    if dst.loc is not ir.TileType.Vec or dst is src:
        return False
    if to.shape == source.shape and (to.layout is source.layout or 1 in to.shape):
        with sequence.resized(src, dst.rows, dst.cols):  # Only the type changes.
            sequence.TMOV(dst, viewed(src, dst.dtype))
        return True
    lines, source_lines = storage_of(dst), storage_of(src)
    same_lines = lines.lines == source_lines.lines and dst.nbytes == src.nbytes
    if same_lines or not (lines.has_gaps or source_lines.has_gaps or dst.nbytes != src.nbytes):
        sequence.TRESHAPE(*(viewed(tile, signed(tile.dtype)) for tile in (dst, src)))
        return True
    unit = min(signed(dst.dtype), signed(src.dtype), key=lambda dtype: dtype.itemsize)
    parts, source_parts = (tile.dtype.itemsize // unit.itemsize for tile in (dst, src))
    result = viewed(_by_lines(dst), unit)
    storage = source_lines._replace(length=source_lines.length * source_parts, pitch=source_lines.pitch * source_parts)
    offsets = _physical(grid(sequence, result, lines.length * parts), storage)
    offsets.gather(viewed(_by_lines(src), unit)).into(result)
    return True


@only_for("TCI")
def _count_on_the_vector_pipe(sequence: Sequence, form: Form, arguments: dict[str, Any]) -> bool:
    """Without a `tmp` the scalar unit counts, and the other pipes wait for it."""
    if "tmp" not in arguments:
        arguments["tmp"] = sequence.counting_scratch()
    return False


RULES = (_indices, _blocks, _pack, _spread, _matches, _reshape, _count_on_the_vector_pipe)
