"""Kernels in .pto text against NumPy, and their faulty twins."""

import re
import shlex

import numpy as np
import pytest
from ml_dtypes import bfloat16
from support import ROOT
from support.pto_text import flag, function, line_of, loaded, matrix, module
from typer.testing import CliRunner

import ptokit
from ptokit.cli import app
from ptokit.readers import CannotCheck

BOTH = pytest.mark.parametrize("backend", ["sim", "cpu"])
XY = "%x: !pto.ptr<f32>, %y: !pto.ptr<f32>"
VIEWS = f"{matrix('%in', '%x', 8, 64)}\n{matrix('%out', '%y', 8, 64)}"
TILE = "!pto.tile_buf<vec, 8x64xf32>"
X = np.random.default_rng(0).standard_normal((8, 64), np.float32)


def kernel_text(body, parameters=XY, target="a2a3"):
    return module(function("example", parameters, f"{VIEWS}\n{body}"), target=target)


def result(directory, text, backend, *scalars, **options):
    y = np.zeros_like(X)
    loaded(directory, text).run(X, y, *scalars, backend=backend, **options)
    return y


def square(first="", second="", flags=False):
    return kernel_text(f"""
        %a = pto.alloc_tile {first} : {TILE}
        %b = pto.alloc_tile {second} : {TILE}
        tload %in -> %a
        {flag("MTE2", "V") * flags}
        tmul %a, %a -> %b
        {flag("V", "MTE3") * flags}
        tstore %b -> %out""")


@BOTH
@pytest.mark.parametrize("flags", [False, True])
@pytest.mark.parametrize("addresses", [(), ("@0", "@2048"), ("@0", "@0")])
def test_what_a_file_leaves_out_is_supplied(tmp_path, backend, addresses, flags):
    np.testing.assert_array_equal(result(tmp_path, square(*addresses, flags=flags), backend), X * X)


@pytest.mark.parametrize("addresses", [(), ("@0", "@2048")])
def test_a_missing_flag_is_a_race_at_the_files_own_lines(tmp_path, addresses):
    text = square(*addresses, flags=True).replace(flag("V", "MTE3"), "")
    with pytest.raises(ptokit.KernelError, match="read-after-write race") as caught:
        result(tmp_path, text, "sim")
    assert caught.value.location[:2] == (str(tmp_path / "kernel.pto"), line_of(text, "pto.tstore"))
    assert caught.value.related[0][1].line == line_of(text, "pto.tmul")
    assert "pto.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_IDn>]" in caught.value.message


@pytest.mark.parametrize(
    ("text", "message", "piece"),
    [
        (square(flags=True).replace("pto.set_flag[<PIPE_V>", "// "), "deadlock", "pto.wait_flag[<PIPE_V>"),
        (square("@0", "@1024"), "live tiles overlap", "pto.tmul"),
        (square("@0", "@2052"), "misaligned", "%b = "),
        (square("@0", "@262144"), "past the end of its buffer", "%b = "),
        (square().replace("pto.tload", "// "), "never written", "pto.tmul"),
        (square().replace("%in_all, offsets = [%c0,", "%in_all, offsets = [%c1,"), "elements 64 to 575", "pto.tload"),
    ],
)
def test_faulty_twins(tmp_path, text, message, piece):
    with pytest.raises(ptokit.KernelError, match=message) as caught:
        result(tmp_path, text, "sim")
    assert caught.value.location.line == line_of(text, piece)


@BOTH
@pytest.mark.parametrize(("offset", "stride"), [(-1, 64), (0, 65), (0, -64), (0, 2**61 + 8), (2**63 - 1, 64)])
def test_no_view_leaves_its_array(tmp_path, backend, offset, stride):
    text = kernel_text(
        f"""%start = pto.addptr %x, %offset : !pto.ptr<f32> -> !pto.ptr<f32>
        %v = pto.make_tensor_view %start, shape = [%c8, %c64], strides = [%stride, %c1] : !pto.tensor_view<?x?xf32>
        %a = pto.alloc_tile : {TILE}
        tload %v -> %a
        tstore %a -> %out""",
        f"{XY}, %offset: index, %stride: index",
    )
    with pytest.raises(ptokit.KernelError, match="of x, which has 512"):
        result(tmp_path, text, backend, offset, stride)


@BOTH
def test_a_new_name_for_an_address_shows_what_the_others_wrote(tmp_path, backend):
    text = kernel_text(f"""
        %a = pto.alloc_tile @0 : {TILE}
        tload %in -> %a
        scf.for %i = %c0 to %c3 step %c1 {{
          %twice = pto.alloc_tile @0 : {TILE}
          tadd %a, %a -> %twice
        }}
        %tmp = pto.alloc_tile @2048 : {TILE}
        %column = pto.alloc_tile @4096 : !pto.tile_buf<vec, 8x1xf32, blayout=col_major>
        trowmax %a, %tmp -> %column
        %row = pto.alloc_tile @4096 : !pto.tile_buf<vec, 1x8xf32>
        tneg %row -> %row
        trowexpandadd %a, %column -> %a
        %narrow = pto.alloc_tile @0 : !pto.tile_buf<vec, 8x64xbf16>
        tcvt %a -> %narrow
        tcvt %narrow -> %tmp
        tstore %tmp -> %out""")
    expected = (8 * X - (8 * X).max(axis=1, keepdims=True)).astype(bfloat16).astype(np.float32)
    np.testing.assert_array_equal(result(tmp_path, text, backend), expected)


@pytest.mark.parametrize(
    ("source", "result_type", "target"), [("8x64xf16", "8x64xf32", "a5"), ("4x96xf32", "4x96xf16", "a2a3")]
)
def test_a_conversion_in_place_may_not_overtake_its_source(tmp_path, source, result_type, target):
    body = f"""%a = pto.alloc_tile @0 : !pto.tile_buf<vec, {source}>
        %b = pto.alloc_tile @0 : !pto.tile_buf<vec, {result_type}>
        texpands %c1 -> %a
        tcvt %a -> %b"""
    with pytest.raises(ptokit.KernelError, match="live tiles overlap"):
        result(tmp_path, kernel_text(body, target=target), "sim")


@BOTH
@pytest.mark.parametrize("address", ["", "@0"])
def test_subviews_keep_their_parents_stride(tmp_path, backend, address):
    half, row = "!pto.tile_buf<vec, 8x32xf32>", "!pto.tile_buf<vec, 1x64xf32>"
    text = kernel_text(
        f"""%a = pto.alloc_tile {address} : {TILE}
        tload %in -> %a
        %left = pto.subview %a[%c0, %c0] sizes [8, 32] : {TILE} -> {half}
        %right = pto.subview %a[%c0, %c32] sizes [8, 32] : {TILE} -> {half}
        tadd %left, %right -> %right
        %line = pto.subview %a[%n, %c0] sizes [1, 64] : {TILE} -> {row}
        texpands %c3 -> %line
        tstore %a -> %out""",
        f"{XY}, %n: index",
    )
    expected = np.hstack([X[:, :32], X[:, :32] + X[:, 32:]])
    expected[5] = 3
    np.testing.assert_array_equal(result(tmp_path, text, backend, 5), expected)
    with pytest.raises(ptokit.KernelError, match=r"subview at \(8, 0\) leaves a"):
        result(tmp_path, text, backend, 8)


@BOTH
def test_tiles_pass_through_loops_and_branches(tmp_path, backend):
    text = kernel_text(
        f"""%pair = pto.alloc_multi_tile : !pto.multi_tile_buf<vec, 8x64xf32, count=2>
        %a = pto.multi_tile_get %pair[%c0] : !pto.multi_tile_buf<vec, 8x64xf32, count=2> -> {TILE}
        %b = pto.multi_tile_get %pair[%c1] : !pto.multi_tile_buf<vec, 8x64xf32, count=2> -> {TILE}
        tload %in -> %a
        %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%old = %a, %new = %b) -> ({TILE}, {TILE}) {{
          pto.tadd ins(%old, %old : {TILE}, {TILE}) outs(%new : {TILE})
          scf.yield %new, %old : {TILE}, {TILE}
        }}
        %many = arith.cmpi sgt, %n, %c2 : index
        %chosen = arith.select %many, %r#1, %r#0 : {TILE}
        tstore %chosen -> %out""",
        f"{XY}, %n: index",
    )
    for rounds, factor in ((0, 1), (2, 4), (3, 4)):
        np.testing.assert_array_equal(result(tmp_path, text, backend, rounds), factor * X)


@BOTH
def test_attributes_are_options_and_a_mask_may_be_signed(tmp_path, backend):
    text = kernel_text(
        f"""%a = pto.alloc_tile : {TILE}
        %b = pto.alloc_tile : {TILE}
        %whole = pto.alloc_tile : !pto.tile_buf<vec, 8x64xi32>
        %mask = pto.alloc_tile : !pto.tile_buf<vec, 8x32xi8, valid=8x8>
        tload %in -> %a
        tcvt %a -> %whole {{rmode = #pto<round_mode FLOOR>}}
        tcvt %whole -> %b
        tcmps %a, %c0 -> %mask {{cmpMode = #pto<cmp gt>}}
        tsel %mask, %a, %b -> %b
        tdivs %c1, %b -> %a
        tstore %a -> %out {{atomicType = #pto<atomic_type atomic_add>}}""",
        target="a5",
    )
    y = np.ones_like(X)
    loaded(tmp_path, text).run(X, y, backend=backend)
    np.testing.assert_array_equal(y, 1 + 1 / np.where(X > 0, X, np.floor(X)))


@BOTH
def test_a_load_takes_the_valid_region_of_a_larger_view_and_an_empty_tile_is_skipped(tmp_path, backend):
    text = kernel_text(f"""
        {matrix("%corner", "%y", 2, 16)}
        %a = pto.alloc_tile @0 : !pto.tile_buf<vec, 8x64xf32, valid=2x16>
        %idle = pto.alloc_tile @2048 : !pto.tile_buf<vec, 8x64xf32, valid=0x0>
        %column = pto.alloc_tile @4096 : !pto.tile_buf<vec, 8x1xf32, valid=0x0, blayout=col_major>
        trowexpandmul %idle, %column -> %idle
        tload %in -> %a
        tstore %a -> %corner""")
    np.testing.assert_array_equal(result(tmp_path, text, backend).ravel()[:32], X[:2, :16].ravel())


def test_scratch_must_be_large_enough_where_the_chip_uses_it(tmp_path):
    body = f"""%a = pto.alloc_tile @0 : {TILE}
        %tmp = pto.alloc_tile @2048 : !pto.tile_buf<vec, 1x8xf32>
        %column = pto.alloc_tile @4096 : !pto.tile_buf<vec, 8x1xf32, blayout=col_major>
        tload %in -> %a
        trowmax %a, %tmp -> %column
        trowexpand %column -> %a
        tstore %a -> %out"""
    assert (result(tmp_path, kernel_text(body, target="a5"), "sim") == X.max(axis=1, keepdims=True)).all()
    with pytest.raises(ptokit.KernelError, match="needs a tmp as large as"):
        result(tmp_path, kernel_text(body), "sim")


def mixed(target, split=1):
    ring = "gm_slot_buffer = %ring : !pto.ptr<f32>, " * (target == "a2a3")
    parameters = "%a: !pto.ptr<f32>, %y: !pto.ptr<f32>, %ring: !pto.ptr<f32>"
    pipe = f"initialize_pipe {{dir_mask = 1, slot_size = 1024, slot_num = 2}}\n({ring}c2v_consumer_buf = %slots : i32)"
    boxed, rows = "blayout=col_major, slayout=row_major", 8 if split else 16
    cube = f"""{matrix("%in", "%a", 16, 16)}
        %slots = pto.import_reserved_buffer {{name = "slots", peer_func = @product_aiv}} -> i32
        pto.aic_{pipe}
        %staged = pto.alloc_tile @0 : !pto.tile_buf<mat, 16x16xf32, {boxed}>
        %left = pto.alloc_tile @0 : !pto.tile_buf<left, 16x16xf32, {boxed}>
        %right = pto.alloc_tile @0 : !pto.tile_buf<right, 16x16xf32, slayout=col_major>
        %sum = pto.alloc_tile @0 : !pto.tile_buf<acc, 16x16xf32, {boxed}, fractal=1024>
        tload %in -> %staged
        tmov %staged -> %left
        tmov %staged -> %right
        tmatmul %left, %right -> %sum
        scf.for %i = %c0 to %c4 step %c1 {{
          tmatmul.acc %sum, %left, %right -> %sum
          pto.tpush_to_aiv(%sum : !pto.tile_buf<acc, 16x16xf32, {boxed}>) {{split = {split}}}
        }}"""
    first = "arith.muli %half, %c8 : index" if split else "arith.constant 0 : index"
    vector = f"""{matrix("%out", "%y", 64, 16)}
        %slots = pto.reserve_buffer {{name = "slots", size = 2048, location = #pto.address_space<vec>, base = 0}} -> i32
        pto.aiv_{pipe}
        {"%half = pto.get_subblock_idx" * split}
        %first = {first}
        scf.for %row = %first to %c64 step %c16 {{
          %part = pto.partition_view %out_all, offsets = [%row, %c0], sizes = [%c{rows}, %c16]
            : !pto.tensor_view<?x?xf32>
          %got = pto.tpop_from_aic {{split = {split}}} -> !pto.tile_buf<vec, {rows}x16xf32>
          pto.tstore ins(%got : !pto.tile_buf<vec, {rows}x16xf32>) outs(%part : !pto.partition_tensor_view<?x?xf32>)
          pto.tfree_from_aic {{split = {split}}}
        }}"""
    halves = function("product_aic", parameters, cube, "cube"), function("product_aiv", parameters, vector)
    return module(*halves, target=target)


@pytest.mark.sampled
@BOTH
@pytest.mark.parametrize(("target", "split"), [("a2a3", 1), ("a5", 1), ("a5", 0)])
def test_a_mixed_kernel(tmp_path, backend, target, split):
    a, y = np.arange(256, dtype=np.float32).reshape(16, 16) % 7, np.zeros((64, 16), np.float32)
    loaded(tmp_path, mixed(target, split)).run(a, y, np.zeros(512, np.float32), backend=backend)
    np.testing.assert_array_equal(y, np.vstack([count * a @ a for count in range(2, 6)]))


@BOTH
def test_entries_of_a_ring_in_global_memory(tmp_path, backend):
    parameters, entry = f"{XY}, %ring: !pto.ptr<f32>", "!pto.tensor_view<16x16xf32>"
    half, boxed = "!pto.tensor_view<16x8xf32>", "blayout=col_major, slayout=row_major"
    pipe = "initialize_pipe {dir_mask = 1, slot_size = 1024, slot_num = 1} (gm_slot_buffer = %ring : !pto.ptr<f32>)"
    cube = f"""{matrix("%in", "%x", 16, 16)}
        pto.aic_{pipe}
        %a = pto.alloc_tile : !pto.tile_buf<mat, 16x16xf32, {boxed}>
        tload %in -> %a
        %slot = pto.talloc_to_aiv {{split = 2}} -> {entry}
        %left = pto.alloc_tile : !pto.tile_buf<left, 16x16xf32>
        %right = pto.alloc_tile : !pto.tile_buf<right, 16x16xf32>
        %sum = pto.alloc_tile : !pto.tile_buf<acc, 16x16xf32>
        tmov %a -> %left
        tmov %a -> %right
        tmatmul %left, %right -> %sum
        tstore %sum -> %slot
        pto.tpush_to_aiv(%slot : {entry}) {{split = 2}}"""
    vector = f"""{matrix("%out", "%y", 16, 16)}
        pto.aiv_{pipe}
        %which = pto.get_subblock_idx
        %col = arith.muli %which, %c8 : index
        %part = pto.partition_view %out_all, offsets = [%c0, %col], sizes = [%c16, %c8] : {entry} -> {half}
        %t = pto.alloc_tile : !pto.tile_buf<vec, 16x8xf32>
        %slot = pto.tpop_from_aic {{split = 2}} -> {half}
        tload %slot -> %t
        pto.tfree_from_aic(%slot : {half}) {{split = 2}}
        tstore %t -> %part"""
    text = module(function("cube", parameters, cube, "cube"), function("vector", parameters, vector))
    a, y = np.arange(256, dtype=np.float32).reshape(16, 16) % 7, np.zeros((16, 16), np.float32)
    loaded(tmp_path, text).run(a, y, np.zeros(256, np.float32), backend=backend)
    np.testing.assert_array_equal(y, a @ a)


def test_a_consumer_that_frees_no_slot_deadlocks(tmp_path):
    text = mixed("a5").replace("pto.tfree_from_aic", "// ")
    with pytest.raises(ptokit.KernelError, match="deadlock") as caught:
        loaded(tmp_path, text).run(*[np.zeros(1024, np.float32) for _ in range(3)], backend="sim")
    assert f"line {line_of(text, 'tpush_to_aiv')}," in str(caught.value)


def test_the_cores_supply_the_block_numbers_unless_the_caller_does(tmp_path):
    body = """%i = arith.index_cast %__pypto_spmd_block_idx : i32 to index
        %at = arith.muli %i, %c16 : index
        pto.store_scalar %__pypto_spmd_block_num, %p[%at] : !pto.ptr<i32>, i32"""
    parameters = "%p: !pto.ptr<i32>, %__pypto_spmd_block_idx: i32, %__pypto_spmd_block_num: i32"
    kernel, found = loaded(tmp_path, module(function("blocks", parameters, body))), np.zeros((4, 16), np.uint32)
    assert kernel.parameter_names() == ["p"]
    kernel.run(found, backend="sim", cores=2)
    kernel.run(found, 3, 9, backend="sim")
    assert found[:, 0].tolist() == [2, 2, 0, 9]


@BOTH
@pytest.mark.parametrize("make", [np.asfortranarray, lambda a: a.astype(">f4"), lambda a: np.repeat(a, 2, 1)[:, ::2]])
def test_a_pointer_counts_elements_in_c_order_whatever_the_layout(tmp_path, backend, make):
    y = make(np.zeros_like(X))
    loaded(tmp_path, square()).run(make(X), y, backend=backend)
    np.testing.assert_array_equal(y, X * X)


def test_wrong_arguments(tmp_path):
    kernel = loaded(tmp_path, kernel_text("", f"{XY}, %n: i8"))
    with pytest.raises(TypeError, match=r"x points to float32.*float64"):
        kernel.run(X.astype(float), X, 0)
    with pytest.raises(ValueError, match="n=256 does not fit in int8"):
        kernel.run(X, X, 256)
    with pytest.raises(TypeError, match="missing a required argument: 'n'"):
        kernel.run(X, X)
    with pytest.raises(ptokit.KernelError, match="of x, which has 0"):
        loaded(tmp_path, square()).run(None, X.copy(), backend="sim")
    with pytest.raises(CannotCheck, match="is for a2a3, not a5"):
        kernel.run(X, X, 0, target="a5")


@pytest.mark.parametrize("addresses", [(), ("@0", "@2048")])
def test_it_is_profiled_and_exported_and_its_names_stay_text(tmp_path, addresses):
    text = square(*addresses).replace("@example", r'@"a(){} */ \\"').replace("%a", "%for.-$").replace("%x", "%class")
    kernel = loaded(tmp_path, text.replace("%b", "%0"))
    assert kernel.profile(X, np.zeros_like(X)).cycles > 0
    for target, piece in ((None, "TMUL(v0, "), ("cuda", "__global__")):
        kernel.export(tmp_path / str(target), X, np.zeros_like(X), target=target)
        sources = [path for path in (tmp_path / str(target)).rglob("*") if path.suffix in (".cpp", ".hpp", ".cu")]
        code = [line.partition("//")[0] for path in sources for line in path.read_text(encoding="utf-8").split("\n")]
        assert any(piece in line for line in code)
        assert not any("for.-$" in line or "(){} */" in line for line in code)


def test_a_subview_inside_fractals_is_not_exported(tmp_path):
    boxed = "blayout=col_major, slayout=row_major"
    whole, part = (f"!pto.tile_buf<mat, {rows}x16xf32, {boxed}>" for rows in (32, 16))
    body = f"""{matrix("%in", "%x", 1, 16)}
        %all = pto.alloc_tile @0 : {whole}
        %one = pto.subview %all[%c3, %c0] sizes [16, 16] valid [%c1, %c16] : {whole} -> {part}
        tload %in -> %one"""
    kernel = loaded(tmp_path, module(function("rows", "%x: !pto.ptr<f32>", body, "cube")))
    kernel.run(X, backend="sim")
    with pytest.raises(ptokit.KernelError, match="cannot be exported"):
        kernel.export(tmp_path / "out", X)
    assert not (tmp_path / "out").exists()


def test_the_guides_example(monkeypatch):
    page = (ROOT / "docs/pto-text.md").read_text(encoding="utf-8")
    monkeypatch.chdir(ROOT)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    command = shlex.split(re.search(r"\nptokit (check .*)", page)[1])
    assert "no fault" in CliRunner().invoke(app, command).output
