"""The spellings that are read, the errors for the rest, and the limits."""

import contextlib
import random
import re

import numpy as np
import pytest
from support.pto_text import flag, function, line_of, loaded, matrix, module

import ptokit
from ptokit.readers import CannotCheck
from ptokit.readers.pto.syntax import MOST_BYTES, MOST_NESTING, MOST_OPS

TILE = "!pto.tile_buf<vec, 1x64xf32>"
LONG = (
    "!pto.tile_buf<loc=vec, dtype=f32, rows=1, cols=64,\nv_row=?, v_col=64, blayout=row_major, slayout=none_box, pad=0>"
)
BODY = f"""{matrix("%v", "%p", 1, 64)}
%t = pto.alloc_tile : {TILE}
tload %v -> %t
{flag("MTE2", "V")}
tadd %t, %t -> %t
pto.barrier <PIPE_ALL>
tstore %t -> %v"""
TWICE = module(function("twice", "%p: !pto.ptr<f32>", BODY))


def doubles(kernel):
    x = np.arange(64, dtype=np.float32)
    kernel.run(x, backend="sim")
    return x.tolist() == list(range(0, 128, 2))


@pytest.mark.parametrize(
    "text",
    [
        TWICE.replace(TILE, LONG),
        f'!row = {TILE}\n#place = loc("a.py":1:2)\n'
        + TWICE.replace(TILE, "!row").replace("return", "return loc(#place)"),
        re.sub(r"<((?:PIPE|EVENT)_\w+)>", r'"\1"', TWICE),
        re.sub(r"<(PIPE_\w+)>", r"#pto.pipe<\1>", TWICE),
        TWICE.replace("set_flag", "record_event").replace("wait_flag", "wait_event").replace("PIPE_MTE2", "TLOAD"),
        TWICE.replace("_flag", "_flag_dyn ").replace("<EVENT_ID0>", "%c2"),
        TWICE.replace("\n", " "),
        "\ufeff// ü {\r\n" + TWICE.replace(" outs", "\n outs").replace("\n", " // }\r\n"),
        function("twice", "%p: !pto.ptr<f32, gm> {llvm.noalias}", BODY),
    ],
)
def test_spellings(tmp_path, text):
    assert doubles(loaded(tmp_path, text))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pto.tadd", "pto.taddd", "does not know the op pto.taddd; did you mean pto.tadd"),
        ("pto.tadd", "tadd_", "does not know the op tadd_"),
        ("pto.tadd", "pto.taddc", "TADDC was removed"),
        ("pto.tadd ins", '"pto.tadd"', "generic form"),
        ("ins(%t, %t", "ins(%t %t", "syntax error: pto.tadd cannot have `%t` here"),
        ("ins(%t, %t", "ins(%t, %u", "%u is not defined"),
        ("ins(%t, %t", "ins(%t, %t, %t", "3 operands are followed by 2 types"),
        ("ins(%t, %t", "ins(%t, %t]", r"expected `\)`"),
        ("ins(%t, %t", "ins(%t, %t {fused = 2}", "attribute `fused`"),
        ("pto.tadd", "pto.tadds", "does not take these operands"),
        ("%t = pto.alloc_tile", "%c1 = pto.alloc_tile", "%c1 is already defined"),
        (f"alloc_tile : {TILE}", "alloc_tile : !pto.tile_buf<vec, 1x64xq7>", "no type `q7`"),
        (f"alloc_tile : {TILE}", "alloc_tile : !pto.tile_buf<vec, 0x64xf32>", "positive number"),
        ("<PIPE_ALL>", "<PIPE_X>", "is no Pipe"),
        ("<PIPE_ALL>", "<PIPE_ALL> ;", "';' cannot stand here"),
        ("constant 128", "constant " + "9" * 5000, "at most 64 bits"),
    ],
    ids=lambda text: text[:20],
)
def test_an_error_names_its_line(tmp_path, old, new, message):
    with pytest.raises(CannotCheck, match=message) as caught:
        doubles(loaded(tmp_path, TWICE.replace(old, new)))
    assert f'kernel.pto", line {line_of(TWICE, old)}\n' in str(caught.value)


def test_choosing_among_several_kernels(tmp_path):
    text = module(function("twice", "%p: !pto.ptr<f32>", BODY), function("other", "", "pto.vlds"))
    assert doubles(loaded(tmp_path, text, entry="twice"))
    with pytest.raises(CannotCheck, match=r"has 2 kernels.*twice, other"):
        loaded(tmp_path, text)
    with pytest.raises(CannotCheck, match="no kernel named third"):
        loaded(tmp_path, text, entry="third")
    with pytest.raises(CannotCheck, match="has no kernel"):
        loaded(tmp_path, "")


def nested_loops(depth):
    loops = "".join(f"scf.for %i{n} = %c0 to %c1 step %c1 {{\n" for n in range(depth))
    return module(function("deep", "%p: !pto.ptr<f32>", f"{loops}{BODY}\n" + "}" * depth))


def calling(name, callee, times):
    return f"func.func @{name}() {{\n" + f"func.call @{callee}() : () -> ()\n" * times + "}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" " * (MOST_BYTES + 1), "bytes, which is the limit"),
        (module(function("long", "", "pto.trap\n" * MOST_OPS)), "the file has over 20,000 ops"),
        (nested_loops(1000), "regions nest over"),
        (TWICE.replace("ins(", "ins" + "(" * 1000), "brackets nest over"),
        (TWICE.replace("<PIPE_ALL>", "<" * 100_000), "never closed"),
        (calling("a", "b", 1) + calling("b", "b", 1), "regions and calls nest over"),
        ("".join(calling(f"f{n}", f"f{n + 1}", 50 * (n < 8)) for n in range(9)), "with its calls inlined"),
    ],
    ids=["bytes", "ops", "regions", "brackets", "angles", "recursion", "inlining"],
)
def test_limits(tmp_path, text, message):
    with pytest.raises(CannotCheck, match=message):
        loaded(tmp_path, text).run(backend="sim")


def test_the_deepest_nest_runs(tmp_path):
    assert doubles(loaded(tmp_path, nested_loops(MOST_NESTING - 2)))


def test_damaged_text_gives_only_clear_errors(tmp_path):
    generator, pieces, outcomes = random.Random(0), re.findall(r"\w+|\s+|\S", TWICE), []
    for _ in range(100):
        damaged = list(pieces)
        damaged[generator.randrange(len(pieces))] = generator.choice(["", *pieces])
        with contextlib.suppress(CannotCheck, ptokit.KernelError):
            outcomes.append(doubles(loaded(tmp_path, "".join(damaged))))
    assert 0 < len(outcomes) < 50
