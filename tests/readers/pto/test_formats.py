"""Block formats and random numbers in .pto text."""

import ml_dtypes
import numpy as np
import pytest

import ptokit
import ptokit.lang as pto
from ptokit import float4

BOXES = "slayout={0}_major, blayout={0}_major, fractal=32"
TYPES = {
    "bits": "vec, 1x8xi32",
    "x": "vec, 16x64xbf16",
    "elements": "vec, 16x32x!pto.f4E2M1x2",
    "exp": "vec, 1x32xui8",
    "greatest": "vec, 1x32xbf16",
    "scaling": "vec, 1x32xbf16",
    "a_mat": "mat, 16x64xf8E4M3FN, blayout=col_major, slayout=row_major",
    "b_mat": "mat, 64x32xf8E4M3FN, blayout=col_major, slayout=row_major",
    "as_mat": f"mat, 16x2x!pto.f8E8M0, {BOXES.format('row')}",
    "bs_mat": f"mat, 2x32x!pto.f8E8M0, {BOXES.format('col')}",
    "a": "left, 16x64xf8E4M3FN, blayout=col_major, slayout=row_major",
    "b": "right, 64x32xf8E4M3FN, slayout=col_major",
    "as": f"scaling, 16x2x!pto.f8E8M0, {BOXES.format('row')}",
    "bs": f"scaling, 2x32x!pto.f8E8M0, {BOXES.format('col')}",
    "c": "acc, 16x32xf32, blayout=col_major, slayout=row_major, fractal=1024",
}


def kernel_of(tmp_path, views, ops):
    """`views` has each parameter's shape and type. An op is its name, its ins and outs, and any attributes."""
    types = {
        name: f"!pto.tile_buf<{text}>"
        for name, text in TYPES.items()
        if any(name in f"{op[1]} {op[2]}".split() for op in ops)
    }
    lines = [f"%{name} = pto.alloc_tile : {text}" for name, text in types.items()]
    lines += [f"%n{n} = arith.constant {n} : index" for n in (1, 2, 8, 16, 32, 64)] + ["%zero = arith.constant 0 : i32"]
    types["zero"] = "i32"
    for name, (shape, element) in views.items():
        strides = [int(np.prod(shape[at + 1 :])) for at in range(len(shape))]
        sides, steps = (", ".join(f"%n{n}" for n in numbers) for numbers in (shape, strides))
        types[name] = f"!pto.tensor_view<{'?x' * len(shape)}{element}>"
        lines.append(
            f"%{name} = pto.make_tensor_view %{name}_gm, shape = [{sides}], strides = [{steps}] : {types[name]}"
        )
    for op, *parts in ops:
        ins, outs = (
            f"{', '.join('%' + n for n in part.split())} : {', '.join(types[n] for n in part.split())}"
            for part in parts[:2]
        )
        lines.append(f"pto.{op} ins({ins}) outs({outs}) {''.join(parts[2:])}")
    parameters = ", ".join(f"%{name}_gm: !pto.ptr<{element}>" for name, (_, element) in views.items())
    body = "\n".join([f"func.func @formats({parameters}) {{", *lines, "return", "}"])
    (tmp_path / "formats.pto").write_text(f'module attributes {{pto.target_arch = "a5"}} {{\n{body}\n}}', "utf-8")
    return ptokit.from_file(tmp_path / "formats.pto")


@pytest.mark.parametrize("backend", ["sim", "cpu"])
def test_random_numbers_and_quantisation(backend, tmp_path):
    views = {"r": ((1, 8), "i32"), "v": ((16, 64), "bf16"), "q": ((16, 32), "!pto.f4E2M1x2"), "e": ((1, 32), "ui8")}
    scheme = "{quant_type = #pto<quant_type MXFP4_E2M1>, quantScaleAlg = #pto<quant_scale_alg nv>}"
    ops = [("trandom", "zero " * 6, "bits", "{rounds = 7 : i32}"), ("tstore", "bits", "r"), ("tload", "v", "x")]
    ops += [
        ("tquant.mx", "x", "elements exp greatest scaling", scheme),
        ("tstore", "elements", "q"),
        ("tstore", "exp", "e"),
    ]
    x = np.resize([7, -2, 1, 0], (16, 64)).astype(ml_dtypes.bfloat16)
    bits, elements, exp = np.zeros(8, np.int32), np.zeros((16, 32), pto.float4_e2m1x2), np.zeros(32, np.uint8)
    kernel_of(tmp_path, views, ops).run(bits, x, elements, exp, backend=backend)
    assert bits[:4].tolist() == [0x5F6FB709, 0x0D893F64, 0x4F121F81, 0x4F730A48]
    assert (exp == 128).all()
    np.testing.assert_array_equal(float4.unpack(elements), np.resize([4, -1, 0.5, 0], (16, 64)))


@pytest.mark.parametrize("backend", ["sim", "cpu"])
def test_a_product_with_scales(backend, tmp_path):
    views = {"out": ((16, 32), "f32"), "left": ((16, 64), "f8E4M3FN"), "y": ((64, 32), "f8E4M3FN")}
    views |= {"s": ((16, 2), "!pto.f8E8M0"), "t": ((1, 2, 1, 16, 2), "!pto.f8E8M0")}
    pairs = (("left", "a"), ("y", "b"), ("s", "as"), ("t", "bs"))
    ops = [op for view, tile in pairs for op in (("tload", view, f"{tile}_mat"), ("tmov", f"{tile}_mat", tile))]
    ops += [("tget_scale_addr", "a", "as"), ("tmatmul.mx", "a as b bs", "c"), ("tmatmul.mx.acc", "c a as b bs", "c")]
    random = np.random.default_rng(0)
    a, b = (random.integers(-4, 5, shape).astype(ml_dtypes.float8_e4m3fn) for shape in ((16, 64), (64, 32)))
    s, t = (2.0 ** random.integers(-2, 3, (lines, 2)) for lines in (16, 32))
    out, kernel = np.zeros((16, 32), np.float32), kernel_of(tmp_path, views, [*ops, ("tstore", "c", "out")])
    kernel.run(out, a, b, s.astype(pto.float8_e8m0), t.astype(pto.float8_e8m0), backend=backend)
    np.testing.assert_array_equal(out, 2 * (a.astype(float) * s.repeat(32, 1)) @ (b.astype(float) * t.repeat(32, 1).T))
