"""Run one instruction on arrays."""

import os

import numpy as np

import ptokit.lang as pto

BACKENDS = ("sim", "cpu")
# With PTOKIT_THOROUGH=1 the numeric tests take every type pair and many more values.
THOROUGH = bool(os.environ.get("PTOKIT_THOROUGH"))
WIDTH = 1024


@pto.kernel
def _each_element(out: pto.Tensor, data: pto.Tensor, name: pto.Const, count: pto.Const, variants: pto.Const):
    tiles = [pto.Tile(data.dtype, (1, WIDTH)) for _ in range(count)]
    dst = pto.Tile(out.dtype, (1, WIDTH))
    for start in range(0, data.shape[1], WIDTH):
        cols = min(WIDTH, data.shape[1] - start)
        dst.set_valid(1, cols)
        for at, tile in enumerate(tiles):
            tile.set_valid(1, cols)
            pto.TLOAD(tile, data[at, start : start + cols])
        for at, trailing in enumerate(variants):
            if name in ("TMADD", "TMULA"):
                pto.TMOV(dst, tiles[0])
            getattr(pto, name)(dst, *tiles[name in ("TMADD", "TMULA") :], *trailing)
            pto.TSTORE(out[at, start : start + cols], dst)


def each_variant(name, sources, variants, backend, dtype=None):
    """A row of results for each tuple of trailing arguments. An instruction that reads dst gets the first source."""
    data = np.stack(sources)
    out = np.zeros((len(variants), data.shape[1]), dtype or data.dtype)
    _each_element.run(out, data, name, len(data), tuple(variants), backend=backend)
    return out


def each_element(name, sources, backend):
    return each_variant(name, sources, [()], backend)[0]
