"""Time block formats, convolution and random numbers beside their oracles' libraries, after checking that they agree.

python benchmarks/formats.py [--cores N] [WORD...]
"""

import argparse
import functools
import runpy
from pathlib import Path

import numpy as np
import randomgen
import torch
from timing import seconds, table
from torchao.prototype.mx_formats.mx_tensor import MXTensor, to_mx

import ptokit
import ptokit.lang as pto
from ptokit.dtypes import BF16, F8_E4M3

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
RANDOM = np.random.default_rng(0)
ROWS, COLS = 32, 512


@pto.kernel
def quantise_kernel(out: pto.Tensor, scales: pto.Tensor, x: pto.Tensor, alg: pto.Const, axis: pto.Const):
    """x is whole tiles."""
    width, (down, across) = COLS // (1 if out.dtype == F8_E4M3 else 2), (ROWS, COLS // 32) if axis else (1, COLS)
    for i in range(pto.core_id(), x.shape[0] // ROWS, pto.core_count()):
        for j in range(x.shape[1] // COLS):
            elements, exponents = pto.Tile(out.dtype, (ROWS, width)), pto.Tile(scales.dtype, (down, across))
            values = pto.load(x[i * ROWS : (i + 1) * ROWS, j * COLS : (j + 1) * COLS], (ROWS, COLS))
            pto.TQUANT(elements, values, exponents, alg, axis)
            pto.TSTORE(out[i * ROWS : (i + 1) * ROWS, j * width : (j + 1) * width], elements)
            pto.TSTORE(scales[i * down : (i + 1) * down, j * across : (j + 1) * across], exponents)


@pto.kernel
def random_kernel(out: pto.Tensor):
    for start in range(pto.core_id() * 4096, len(out), pto.core_count() * 4096):
        bits, block = pto.Tile(np.uint32, (1, 4096)), start // 4 + 1
        pto.TRANDOM(bits, (7, 0), (block, block >> 32, 0, 0))
        pto.TSTORE(out[start : start + 4096], bits)


def as_torch(x):
    return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16) if x.dtype == BF16 else torch.from_numpy(x)


def quantising(dtype, alg, axis, launch, side=2048):
    x, is_narrow = RANDOM.normal(size=(side, side)).astype(dtype), "Fp4" in alg.name
    element = torch.float4_e2m1fn_x2 if is_narrow else torch.float8_e4m3fn

    def ours():
        out = np.empty((side, side // 2), pto.float4_e2m1x2) if is_narrow else np.empty(x.shape, F8_E4M3)
        scales = np.empty((side, side // 32) if axis else (side // 32, side), np.uint8)
        quantise_kernel.run(out, scales, x, alg, axis, **launch)
        return out.view(np.uint8)

    def theirs():
        elements = to_mx(as_torch(x) if axis else as_torch(x).T.contiguous(), element, 32)[1].view(torch.uint8)
        return elements if axis else elements.T

    return ours, "torchao to_mx", theirs


def linear_layer(rows, launch, side=1024):
    script = runpy.run_path(str(EXAMPLES / "mx_linear.py"))
    x, w, bias = (RANDOM.normal(size=shape).astype(np.float32) for shape in ((rows, side), (side, side), side))
    narrowed = functools.partial(MXTensor.to_mx, elem_dtype=torch.float8_e4m3fn)
    weight, their_weight = script["quantise"](w, **launch), narrowed(as_torch(w))

    def theirs():
        factors = (each.dequantize(torch.float32) for each in (narrowed(as_torch(x)), their_weight))
        return torch.nn.functional.linear(*factors, as_torch(bias))

    return lambda: script["linear"](x, weight, bias, **launch), "torchao, dequantised for torch's product", theirs


def convolution(dtype, shape, filters, stride, launch):
    conv2d = runpy.run_path(str(EXAMPLES / "conv2d.py"))["conv2d"]
    x, weight = (RANDOM.integers(-1, 2, size).astype(dtype) for size in (shape, (filters, shape[1], 3, 3)))
    theirs = functools.partial(torch.nn.functional.conv2d, as_torch(x), as_torch(weight), stride=stride, padding=1)
    return lambda: conv2d(x, weight, stride, 1, **launch), "torch conv2d", theirs


def random_words(launch, count=1 << 22):
    def ours():
        out = np.empty(count, np.uint32)
        random_kernel.run(out, **launch)
        return out

    def theirs():
        return np.random.Generator(randomgen.Philox(key=7, counter=0, number=4, width=32)).integers(
            0, 2**32, count, np.uint32
        )

    return ours, "randomgen Philox", theirs


ALG = pto.MxQuantAlg
CASES = {
    "MXFP8 of 2048 × 2048 float32, along rows": functools.partial(quantising, np.float32, ALG.OcpMxFp8E4M3, 1),
    "MXFP8 of the same, down columns": functools.partial(quantising, np.float32, ALG.OcpMxFp8E4M3, 0),
    "MXFP4 of 2048 × 2048 bfloat16, along rows": functools.partial(quantising, BF16, ALG.OcpMxFp4E2M1, 1),
    "MXFP8 linear layer, 1024 × 1024 × 1024": functools.partial(linear_layer, 1024),
    "MXFP8 linear layer, 16 × 1024 × 1024": functools.partial(linear_layer, 16),
    **{
        f"3 × 3 convolution of 8 × 64 × 56 × 56 {np.dtype(dtype)}, 64 filters": functools.partial(
            convolution, dtype, (8, 64, 56, 56), 64, 1
        )
        for dtype in (np.float16, BF16, np.float32)
    },
    "3 × 3 convolution of 8 × 128 × 28 × 28 float32, 256 filters, stride 2": functools.partial(
        convolution, np.float32, (8, 128, 28, 28), 256, 2
    ),
    "TRANDOM, 2²² words": random_words,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, default=ptokit.get_num_threads())
    parser.add_argument("words", nargs="*", help="run only the cases whose names have one of these")
    options, rows = parser.parse_args(), []
    torch.set_num_threads(options.cores)
    for name, case in CASES.items():
        if not options.words or any(word in name for word in options.words):
            ours, peer, theirs = case({"backend": "cpu", "cores": options.cores})
            np.testing.assert_allclose(ours(), torch.as_tensor(theirs()).double().numpy(), rtol=0, atol=1e-3)
            times = seconds(ours), seconds(theirs)
            rows.append([name, f"{1e3 * times[0]:.2f}", peer, f"{1e3 * times[1]:.2f}", f"{times[1] / times[0]:.2f}×"])
    print(table(["Case", "ptokit, ms", "Peer", "Peer, ms", "Speed-up"], rows))


if __name__ == "__main__":
    main()
