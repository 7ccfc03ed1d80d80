"""The kernels whose exports are kept beside this file."""

import ptokit.lang as pto


@pto.kernel
def add(out: pto.Tensor, a: pto.Tensor, b: pto.Tensor):
    x = pto.Tile(a.dtype, (16, 64))
    y = pto.Tile(a.dtype, (16, 64))
    for row in range(pto.core_id() * 16, a.shape[0], pto.core_count() * 16):
        rows = min(16, a.shape[0] - row)
        x.set_valid(rows, 64)
        y.set_valid(rows, 64)
        pto.TLOAD(x, a[row : row + rows, :])
        pto.TLOAD(y, b[row : row + rows, :])
        pto.TADD(x, x, y)
        pto.TSTORE(out[row : row + rows, :], x)


@pto.kernel
def signatures(counts: pto.Tensor, total: pto.Tensor, keys: pto.Tensor, scores: pto.Tensor):
    words, top = pto.Tile(keys.dtype, (1, 64)), pto.Tile("uint8", (32, 1))
    bins = pto.Tile("uint32", (1, 256))
    pto.TLOAD(words, keys)
    pto.THISTOGRAM(bins, words, top, byte=pto.HistByte.BYTE_1)
    pto.TSTORE(counts, bins)
    x, y, mask = pto.Tile("float32", (1, 64)), pto.Tile("float32", (1, 64)), pto.Tile("uint8", (1, 32))
    halves = pto.Tile("float16", (1, 64))
    pto.TLOAD(x, scores)
    pto.TNEG(y, x)
    pto.TCMPS(mask, x, 0.5, pto.CmpMode.GT)
    pto.TSEL(x, mask, x, y)
    pto.TCVT(halves, x, pto.RoundMode.CAST_FLOOR, pto.SaturationMode.ON)
    pto.TSTORE(total, halves, atomic=pto.AtomicType.AtomicAdd)


@pto.kernel
def extensions(out: pto.Tensor, a: pto.Tensor, shift: int):
    x = pto.Tile(a.dtype, (1, 64))
    pto.TLOAD(x, a)
    pto.TSRL(x, x, shift)
    pto.TSCAN(x, x)
    pto.TSTORE(out, x)


@pto.kernel(manual=True)
def 求和(new: pto.Tensor, 输入: pto.Tensor, NULL: int):
    template = pto.Tile(输入.dtype, (1, 64))
    pto.TASSIGN(template, 0x100)
    载入 = pto.TLOAD(template, 输入)
    __x, half = 0, NULL
    while half > 1:  # A comment that ends in a backslash \
        __x, half = __x + 1, half // 2
    assert __x < 9, 'too "many" ??/'
    pto.TSTORE(new, template, wait=pto.TADDS(template, template, __x, wait=载入))
