"""How arguments bind to instructions and tiles, and what a mistake says."""

import numpy as np
import pytest
from support.one_instruction import BACKENDS

import ptokit.lang as pto
from ptokit import KernelError, ir
from ptokit.dtypes import F32, I32, U8, U16, U32
from ptokit.isa import INSTRUCTIONS
from ptokit.isa.binding import bind
from ptokit.isa.removed import REMOVED, RENAMED
from ptokit.isa.tiles import new_tile

LT, RINT = pto.CmpMode.LT, pto.RoundMode.CAST_RINT


@pto.kernel
def harness(data: pto.Tensor, n: int, body: pto.Const):
    x, y, mask = pto.Tile(F32, (8, 64)), pto.Tile(F32, (8, 64)), pto.Tile(U8, (8, 32))
    whole = pto.Tile(I32, (8, 64))
    pto.TLOAD(x, data)
    pto.TEXPANDS(y, 1)
    pto.TEXPANDS(whole, n)
    body({"x": x, "y": y, "mask": mask, "whole": whole, "data": data, "n": n})


def run(body, target=None, backend="sim"):
    """Only a manual kernel is held to a chip's own rules. Those mistakes are found before it would need addresses."""
    kernel = pto.kernel(harness.function, manual=True) if target else harness
    kernel.run(np.ones((8, 64), F32), 0, body, target=target, backend=backend)


MISTAKES = {
    "TADD is missing src1, a tile": lambda t: pto.TADD(t["x"], t["y"]),
    "TADD takes at most 3 arguments, not 4": lambda t: pto.TADD(t["x"], t["x"], t["y"], t["y"]),
    "needs a tile as src1, not 2 .use the instruction's scalar form": lambda t: pto.TADD(t["x"], t["x"], 2),
    "not a view of data .bring it into a tile with TLOAD": lambda t: pto.TADD(t["x"], t["x"], t["data"]),
    "needs a number as scalar, not the tile y": lambda t: pto.TADDS(t["x"], t["x"], t["y"]),
    "needs a number as scalar, not 'one'": lambda t: pto.TADDS(t["x"], t["x"], "one"),
    "TADD has no argument named tmp": lambda t: pto.TADD(t["x"], t["x"], t["x"], tmp=t["y"]),
    "TNEG was given src twice": lambda t: pto.TNEG(t["x"], t["x"], src=t["y"]),
    "is missing mode, one of pto.CmpMode.{EQ, NE,": lambda t: pto.TCMP(t["mask"], t["x"], t["y"]),
    "needs mode to be one of pto.CmpMode.*, not 'LT'": lambda t: pto.TCMPS(t["mask"], t["x"], 0, "LT"),
    "needs mode to be one of pto.RoundMode.*not pto.CmpMode.LT": lambda t: pto.TCVT(t["whole"], t["x"], LT),
    "True or False, known when compiling, not a run-time": lambda t: pto.TTRI(t["x"], 0, upper=t["n"]),
    "True or False, not 2": lambda t: pto.TTRI(t["x"], 0, upper=2),
    "src1 and dst of one type, not int32 and float32": lambda t: pto.TADD(t["x"], t["x"], t["whole"]),
    "TAND takes int8.* as dst, not float32": lambda t: pto.TAND(t["x"], t["x"], t["y"]),
    "an integer as scalar, not a float": lambda t: pto.TADDS(t["whole"], t["whole"], 0.5),
    "no 64-bit integer holds": lambda t: pto.TADDS(t["x"], t["x"], 10**30),
    "tile of packed bits as dst, not int32": lambda t: pto.TCMP(t["whole"], t["x"], t["y"], LT),
    "cannot use x as both dst and src": lambda t: pto.TROWSUM(t["x"], t["x"]),
    "overwrites tmp, so it cannot be src too": lambda t: pto.TROWSUM(t["y"], t["x"], t["x"]),
    "needs a Vec tile as tmp, not 3": lambda t: pto.TROWSUM(t["y"], t["x"], tmp=3),
    "needs src in Vec, but .* is in Mat": lambda t: pto.TNEG(t["x"], pto.Tile(F32, (8, 64), loc=pto.TileType.Mat)),
    "no option named location": lambda t: pto.Tile(F32, (8, 8), location=pto.TileType.Mat),
    "layout is one of pto.BLayout.{RowMajor, ColMajor}, not 'C'": lambda t: pto.Tile(F32, (8, 8), layout="C"),
    "TADDC was removed from PTO; instead, write TADD, then TADD": lambda t: pto.TADDC(t["x"], t["x"], t["x"], t["y"]),
    "did you mean TROWSUM": lambda t: pto.trowsum(t["y"], t["x"]),
}
MISTAKES_ON_A2A3 = {
    "TDIV on a2a3 takes float16, float32 as dst, not int32": lambda t: pto.TDIV(t["whole"], t["whole"], t["whole"]),
    "compares int32 only with CmpMode.EQ": lambda t: pto.TCMPS(t["mask"], t["whole"], 0, LT),
    "converts float32 to .* not to uint8": lambda t: pto.TCVT(t["mask"], t["x"]),
    "has no CAST_ODD from float32 to int32": lambda t: pto.TCVT(t["whole"], t["x"], pto.RoundMode.CAST_ODD),
    "a2a3 has no TDEQUANT.dst, src, scale, zero_point": lambda t: pto.TDEQUANT(t["x"], t["mask"], 1.0, 0),
    "needs a tmp as large as 8 × 64 float32": lambda t: pto.TROWSUM(t["y"], t["x"], t["mask"]),
    "each row is a multiple of 32 bytes; declare it as .2, 16.": lambda t: pto.Tile(F32, (2, 9)),
    "whole 16 × 16 fractals; declare it as .16, 32.": lambda t: pto.Tile(F32, (9, 17), loc=pto.TileType.Acc),
    "takes 262144 bytes, but the Vec buffer of a2a3": lambda t: pto.Tile(F32, (256, 256)),
    "Left tile on a2a3 has layout RowMajor": lambda t: pto.Tile(
        F32, (16, 8), loc=pto.TileType.Left, layout=pto.BLayout.ColMajor
    ),
}


@pytest.mark.parametrize(
    ("target", "message"), [*((None, text) for text in MISTAKES), *(("a2a3", text) for text in MISTAKES_ON_A2A3)]
)
def test_a_mistake_names_its_cause_and_its_line(target, message):
    body = (MISTAKES | MISTAKES_ON_A2A3)[message]
    with pytest.raises(KernelError, match=message) as caught:
        run(body, target)
    assert caught.value.location.line == body.__code__.co_firstlineno


def short_source(t):
    t["y"].set_valid(8, 60)
    pto.TADD(t["x"], t["x"], t["y"])


def short_predicate(t):
    t["mask"].set_valid(8, 7)
    pto.TCMP(t["mask"], t["x"], t["y"], LT)


def neither_covers(t):
    t["y"].set_valid(7, 64)
    pto.TPARTADD(t["x"], t["y"], t["y"])


def zero_divisor(t):
    pto.TREMS(t["whole"], t["whole"], t["n"])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("body", "message"),
    [
        (short_source, "src1 has a valid region of 8 × 60, but 8 × 64 is needed"),
        (short_predicate, "8 × 64 bits need 8 × 8"),
        (neither_covers, "neither src0's 7 × 64 nor src1's 7 × 64 covers it"),
        (zero_divisor, "TREMS divides by zero at row 0, column 0"),
    ],
)
def test_a_run_time_fault_reads_alike_on_each_back_end(backend, body, message):
    with pytest.raises(KernelError, match=message):
        run(body, backend=backend)


def bound(name, *positional, **keywords):
    return bind(INSTRUCTIONS[name], positional, keywords, None)


def tiles(*dtypes):
    return [ir.Tile(dtype, (1, 64)) for dtype in dtypes]


def test_tmp_binds_by_keyword_or_in_its_cpp_position():
    dst, mask, src, tmp = tiles(F32, U8, F32, F32)
    _, by_position = bound("TSELS", dst, mask, src, tmp, 2.0)
    assert by_position == bound("TSELS", dst, mask, src, 2.0, tmp=tmp)[1]
    assert by_position["tmp"] is tmp
    assert "tmp" not in bound("TSELS", dst, mask, src, 2.0, tmp=None)[1]
    assert bound("TCVT", dst, src, tmp, RINT)[1] == bound("TCVT", dst, src, mode=RINT, tmp=tmp)[1]


def test_options_take_zero_one_and_none():
    [dst] = tiles(I32)
    assert [bound("TCI", dst, 0, given)[1]["descending"] for given in (1, np.True_, 0, None)] == [
        True,
        True,
        False,
        False,
    ]
    assert bound("TCI", dst, 0, 1)[1]["descending"] is True


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_view_of_one_axis_fills_a_one_column_tile(backend):
    @pto.kernel
    def negate(out: pto.Tensor, values: pto.Tensor):
        column = pto.Tile(I32, (8, 1))
        pto.TLOAD(column, values)
        pto.TNEG(column, column)
        pto.TSTORE(out[:, 1], column)

    out = np.zeros((8, 2), I32)
    negate.run(out, np.arange(8, dtype=I32), backend=backend)
    assert out.tolist() == [[0, -n] for n in range(8)]


def test_layouts_default_by_location_and_target():
    def layouts(loc, target, shape=(16, 16)):
        tile = new_tile(F32, shape, target, loc=pto.TileType[loc], layout=None)
        return tile.layout.name, tile.inner_layout.name

    assert layouts("Vec", "a5") == ("RowMajor", "NoneBox")
    assert layouts("Vec", "a5", (8, 1)) == ("ColMajor", "NoneBox")
    assert layouts("Left", "a2a3") == ("RowMajor", "RowMajor")
    assert layouts("Left", "a5") == layouts("Acc", None) == layouts("Mat", "a5") == ("ColMajor", "RowMajor")
    assert layouts("Right", "a5") == ("RowMajor", "ColMajor")


@pytest.mark.parametrize("name", [*REMOVED, *RENAMED])
def test_a_removed_name_has_no_alias_and_says_what_to_write(name):
    assert not hasattr(pto, name) and name not in dir(pto)
    with pytest.raises(AttributeError) as by_attribute:
        getattr(pto, name)
    with pytest.raises(ImportError) as by_import:
        exec(f"from ptokit.lang import {name}")
    assert (REMOVED | RENAMED)[name] in str(by_attribute.value) == str(by_import.value)


def test_the_language_lists_its_instructions_and_modes():
    assert {*INSTRUCTIONS, "CmpMode", "RoundMode", "SYNCALL", "core_id", "kernel"} <= set(dir(pto)) == set(pto.__all__)
    assert all(hasattr(pto, name) for name in pto.__all__)


@pytest.mark.parametrize(
    ("name", "dtypes", "options", "operations"),
    [
        ("TXOR", (U32, U32, U32), (), ["xor"]),
        ("TMAX", (U16, U16, U16), (), ["max"]),
        ("TCVT", (U16, U32), (), ["convert"]),
        ("TCMP", (U8, F32, F32), (pto.CmpMode.GE,), ["le"]),
        ("TSEL", (F32, U8, F32, F32), (), ["bit", "select"]),
    ],
)
def test_the_instructions_of_hot_loops_expand_to_one_operation(name, dtypes, options, operations):
    form, arguments = bound(name, *tiles(*dtypes), *options)
    [primitive] = form.expand(**arguments)
    assert [node.op for node in ir.nodes(primitive.value) if node.args and node.op != "load"] == operations
