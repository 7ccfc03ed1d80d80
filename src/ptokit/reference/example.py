"""A form's example as a whole program, and the way to run one."""

import contextlib
import io
import linecache
from collections.abc import Iterator
from typing import Any

import numpy as np

from ptokit.dtypes import F16, FLOAT4S, U8, Array, DType, is_float, name_of
from ptokit.ir import TileType
from ptokit.isa.conv_tiles import channels_in_block
from ptokit.isa.examples import RECORD
from ptokit.isa.model import Kind
from ptokit.isa.traits import Role
from ptokit.lang.signatures import literal
from ptokit.reference.markup import wrapped
from ptokit.reference.recording import Recorded, record
from ptokit.reference.samples import Sample, Setup

IMPORTS = "import numpy as np\nimport ptokit.lang as pto"
CODE_WIDTH = 80
_PRINTED_COLUMNS = 8
_RECORD = 'RECORD = np.dtype([("value", np.float32), ("index", np.uint32)])'
_THROUGH_MAT = """\
def load_through_mat(tile, tensor):
    staged = pto.Tile(tile.dtype, tile.shape, loc=pto.TileType.Mat)
    pto.TLOAD(staged, tensor)
    pto.TMOV(tile, staged)"""
_INTO_ACC = """\
def load_into_acc(tile, eye, tensor):  # Only a product can reach Acc.
    rows, cols = tile.shape
    left = pto.Tile(tile.dtype, (rows, rows), loc=pto.TileType.Left)
    right = pto.Tile(tile.dtype, (rows, cols), loc=pto.TileType.Right)
    load_through_mat(left, eye)
    load_through_mat(right, tensor)
    pto.TMATMUL(tile, left, right)"""
_OUT_OF_LEFT = """\
def store_from_left(tensor, tile, eye):  # Only a product can read Left.
    right = pto.Tile(tile.dtype, (tile.shape[1],) * 2, loc=pto.TileType.Right)
    product = pto.Tile(tile.dtype, tile.shape, loc=pto.TileType.Acc)
    load_through_mat(right, eye)
    pto.TMATMUL(product, tile, right)
    pto.TSTORE(tensor, product)"""


def program_of(setup: Setup) -> str:
    recorded, samples = record(setup), setup.samples
    results = [data for data in recorded.values() if data.was_written.any()]
    tiles = [sample for sample in samples if sample.operand.kind is Kind.TILE]
    loaded = [sample for sample in tiles if sample.starts_filled]
    arrays = {sample.operand.name: _array(recorded[sample.operand.name]) for sample in samples}
    tensors = {_tensor(sample): _argument(sample) for sample in samples}
    helpers = [_RECORD] * any(sample.cells.dtype == RECORD for sample in samples)
    helpers += [_THROUGH_MAT] * any(sample.loc not in (TileType.Vec, TileType.Mat) for sample in loaded)
    for sample in loaded:
        if sample.loc is TileType.Acc:
            helpers.append(_INTO_ACC)
            tensors["eye"] = f"np.eye({sample.room[0]}, dtype=np.{sample.cells.dtype})"
    for sample in (sample for sample in tiles if sample.loc is TileType.Left and not sample.starts_filled):
        helpers += [_THROUGH_MAT, _OUT_OF_LEFT]
        tensors["eye"] = f"np.eye({sample.room[1]}, dtype=np.{sample.cells.dtype})"
    conv_tiles = {part.name for part in setup.form.written_operands if part.kind is Kind.CONV_TILE}
    body = [line for sample in tiles if sample.operand.name not in conv_tiles for line in _declaration(sample)]
    body += [line for name in conv_tiles for line in _conv_declaration(name, setup).splitlines()]
    body += [*(_load(recorded[sample.operand.name]) for sample in loaded), f"pto.{call_text(setup, 'pto.')}"]
    body += [line for data in results if data.tile for line in _store(data)]
    kernel = ["@pto.kernel", wrapped("def example(", [f"{name}: pto.Tensor" for name in tensors], "):", CODE_WIDTH)]
    kernel += [f"    {line}" for line in body]
    host = [f"{name} = {text}" for name, text in arrays.items()]
    host.append(wrapped("example.run(", [*tensors.values(), 'backend="sim"'], ")", CODE_WIDTH))
    host += [_print(data, labelled=len(results) > 1, rounded=bool(setup.form.ulps)) for data in results]
    text = "\n\n".join([*helpers, "\n".join(kernel), "\n".join(host)])
    return (
        "import ml_dtypes\n" * ("ml_dtypes." in text)
        + IMPORTS
        + "\nimport ptokit.float4" * ("float4." in text)
        + f"\n\n{text}\n"
    )


def output_of(program: str) -> str:
    return names_after(program)[1]


def names_after(program: str) -> tuple[dict[str, Any], str]:
    """The program's variables, and what it prints. The compiler finds a kernel's source through `linecache`."""
    name, printed = "<example>", io.StringIO()
    linecache.cache[name] = (len(program), None, program.splitlines(keepends=True), name)
    names = {"__name__": "__main__"}
    with contextlib.redirect_stdout(printed):
        exec(compile(program, name, "exec"), names)
    return names, printed.getvalue()


def call_text(setup: Setup, prefix: str = "") -> str:
    arguments = []
    for operand in setup.form.written_operands:
        if operand.kind is Kind.ARRAY:
            arguments.append(str(tuple(setup.scalars[p.name] for p in setup.form.operands if p.within == operand.name)))
        elif operand.kind is not Kind.SCALAR:
            arguments.append(setup.buffers[operand.name].operand.name if setup.buffers else operand.name)
        elif operand.default is None or operand.name in setup.form.example:
            arguments.append(f"{operand.name}={setup.scalars[operand.name]}".removeprefix("scalar="))
    arguments += [f"{name}={literal(value, prefix)}" for name, value in setup.options.items()]
    return f"{setup.form.name}({', '.join(arguments)})"


def _tensor(sample: Sample) -> str:
    return sample.operand.name + "_gm" * (sample.operand.kind is Kind.TILE)


def _type_text(dtype: DType) -> str:
    if dtype in FLOAT4S:
        return f"pto.{name_of(dtype)}"
    return f"{'np' if hasattr(np, dtype.name) else 'ml_dtypes'}.{dtype}"


def _conv_declaration(name: str, setup: Setup) -> str:
    dtype = setup.buffers[name].cells.dtype if setup.buffers else F16
    given = (part.name for part in setup.form.operands if part.role is Role.FIELD and part.name in setup.form.example)
    fields = {field: setup.scalars[field] for field in given}
    shape = 1, 1, fields.pop("fmap_h", 2), fields.pop("fmap_w", 2), channels_in_block(dtype)
    parts = [_type_text(dtype), str(shape), *(f"{field}={value}" for field, value in fields.items())]
    return wrapped(f"{name} = pto.ConvTile(", parts, ")", CODE_WIDTH - 4)


def _declaration(sample: Sample) -> Iterator[str]:
    name, valid = sample.operand.name, sample.elements.shape
    loc = "" if sample.loc is TileType.Vec else f", loc={literal(sample.loc, 'pto.')}"
    pad = f", pad={literal(sample.given.pad, 'pto.')}" if sample.given.pad else ""
    yield f"{name} = pto.Tile({_type_text(sample.elements.dtype)}, {sample.room}{loc}{pad})"
    if valid != sample.room:
        yield f"{name}.set_valid{valid}"


def _grows(data: Recorded) -> bool:
    """Whether a tile is loaded and then written beyond its valid region."""
    return data.sample.starts_filled and data.result_shape != (data.rows, data.cols)


def _load(data: Recorded) -> str:
    name, tensor = data.sample.operand.name, _tensor(data.sample) + f"[:{data.rows}, :{data.cols}]" * _grows(data)
    if data.sample.loc is TileType.Acc:
        return f"load_into_acc({name}, eye, {tensor})"
    return f"{'pto.TLOAD' if data.sample.loc in (TileType.Vec, TileType.Mat) else 'load_through_mat'}({name}, {tensor})"


def _store(data: Recorded) -> Iterator[str]:
    name, kept = data.sample.operand.name, data.sample.given.kept
    if data.sample.loc is TileType.Left:
        yield f"store_from_left({_tensor(data.sample)}, {name}, eye)"
        return
    if kept:
        yield f"{name}.set_valid({data.rows}, {kept})"
    elif data.result_shape != (data.rows, data.cols):
        yield f"{name}.set_valid{data.result_shape}"
    yield f"pto.TSTORE({_tensor(data.sample)}{f'[:, : {kept}]' if kept else ''}, {name})"


def _listed(cells: Array) -> str:
    return repr(cells.tolist()).replace(".0,", ",").replace(".0]", "]")


def _array(data: Recorded) -> str:
    sample = data.sample
    cells = sample.cells_of(data.before) if _grows(data) else sample.cells
    dtype = "RECORD" if cells.dtype == RECORD else _type_text(cells.dtype)
    if sample.given.spelt:
        return sample.given.spelt
    if cells.tobytes() == bytes(cells.nbytes):
        return f"np.zeros({sample.room if sample.given.bits else cells.shape}, {dtype})"
    if cells.dtype in FLOAT4S:
        return f"np.array({_listed(cells.view(U8))}, np.uint8).view({dtype})"
    if sample.given.bits:
        return f'np.packbits({_listed(cells)}, axis=1, bitorder="little")'
    return f"np.array({_listed(cells)}, {dtype})"


def _argument(sample: Sample) -> str:
    return sample.operand.name + ".view(np.float32)" * (sample.cells.dtype == RECORD)


def _print(data: Recorded, labelled: bool, rounded: bool) -> str:
    sample = data.sample
    text = name = sample.operand.name
    if sample.given.bits:
        text = f'np.unpackbits({name}, axis=1, count={sample.cells.shape[1]}, bitorder="little")'
    elif data.dtype in FLOAT4S:
        text = f"ptokit.float4.unpack({name})"
    elif sample.given.kept:
        text += f"[:, : {sample.given.kept}]"
    elif sample.cells.shape[1] > _PRINTED_COLUMNS:
        text += f"[:, :{_PRINTED_COLUMNS}]"
    elif rounded and is_float(data.dtype):
        text += ".round(3)"  # Back ends may differ in the last place.
    return f'print("{name}", {text}, sep="\\n")' if labelled else f"print({text})"
