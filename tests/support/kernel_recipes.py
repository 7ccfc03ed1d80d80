"""For each form of each instruction, how to draw operands that meet its run-time conditions.

A recipe takes the writer, the form, a type for its `typed` operand and a region. Types, options and aliasing are
drawn freely, since the front end's own checks refuse what does not fit.
"""

import numpy as np

import ptokit.lang as pto
from ptokit.dtypes import BF16, ELEMENT_TYPES, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, is_float, unsigned

INDEX_TYPES = (I16, U16, I32, U32, I32, U32, I64, U64)
MAT, ACC = pto.TileType.Mat, pto.TileType.Acc
_RECIPES = []


def recipe(*patterns):
    """A pattern is a family, or a name followed by arguments that the form must have. The longest match is used."""

    def register(function):
        _RECIPES.extend((pattern.split(), function) for pattern in patterns)
        return function

    return register


def recipe_for(form):
    parts = {part.name for part in form.parts}
    found = [pair for pair in _RECIPES if pair[0][0] in (form.name, form.family) and parts >= {*pair[0][1:]}]
    return max(found, key=lambda pair: len(pair[0]))[1] if found else None


def has(form, name):
    return any(part.name == name for part in form.parts)


def integers(w, dtype, shape, low, high):
    return w.loaded(lambda: w.rng.integers(low, high + 1, shape).astype(dtype))


def mask_for(w, rows, cols, make):
    dtype = w.pick((U8, U32))
    return make(dtype, rows, -(-cols // (8 * dtype.itemsize)))


def mask(w, region):
    """Often a fresh comparison, which can fuse with its user."""
    if w.chance(0.5):
        return mask_for(w, *region, lambda *shape: w.source(*shape, or_larger=True))
    result = mask_for(w, *region, w.declare)
    compared = w.source(w.dtype((I32, F16, F32) if w.target else (U8, I16, U32, I64, F16, F32)), *region)
    w.write("TCMPS", result, compared, w.scalar(compared.dtype), mode=w.pick(pto.CmpMode))
    return result


def non_zero(w, dtype, shape):
    make = w.any_values(dtype, shape)
    return w.loaded(lambda: np.where((drawn := make()) == 0, dtype.type(7), drawn))


def perhaps_empty(w, region):
    return region if w.chance(0.97) else w.pick(((0, region[1]), (region[0], 0)))


# What a kernel does between instructions.


def narrow_a_tile(w):
    held = w.pick(w.pool)
    if held not in w.outer:
        w.set_valid(held, *window(w, held.region)[0])


def write_an_element(w):
    held = w.pick(w.pool)
    if held.rows and held.cols:
        w.emit(
            f"{held.text}[{w.between(0, held.rows - 1)}, {w.between(0, held.cols - 1)}] = {w.scalar(held.dtype).text}"
        )
        w.keep(held)


def shift_through_memory(w):
    """Store a tile, and load a window of the same tensor that overlaps it."""
    held = w.pick(w.pool)
    view = w.tensor(w.any_values(held.dtype, (held.rows + 1, held.cols + 1)))
    result = w.result(held.dtype, *held.region)
    first, second = (
        view._replace(text=f"{view.value.name}[item, {r} : {r} + {w.size(held.rows)}, {c} : {c} + {w.size(held.cols)}]")
        for r, c in w.rng.integers(0, 2, (2, 2))
    )
    for name, *operands in [("TSTORE", first, held), ("TLOAD", result, second)][:: w.pick((1, -1))]:
        w.write(name, *operands)
    w.keep(result)


INTERLUDES = (narrow_a_tile, write_an_element, shift_through_memory)


# The numeric families.


@recipe("tile-tile", "unary", "tile-scalar", "broadcast")
def _elementwise(w, form, dtype, region):
    last, given, region = form.operands[-1].name, {}, perhaps_empty(w, region)
    shape = region
    if form.family == "broadcast":
        shape = (region[0], 1) if form.name.startswith("TROW") else (1, region[1])
        given[last] = w.source(dtype, *shape, or_larger=True)
    if not is_float(dtype) and any(word in form.name for word in ("DIV", "REM", "FMOD")):
        divisor = w.pick((-1, 1, 2, 3, 7, -5, 100, 127))
        given[last] = w.integer(divisor) if last == "scalar" else non_zero(w, dtype, shape)
    w.call(form, dtype, region, or_larger=True, **given)


@recipe("compare mask")
def _select(w, form, dtype, region):
    region = perhaps_empty(w, region)
    w.call(form, dtype, region, or_larger=True, mask=mask(w, region))


@recipe("compare")
def _compare(w, form, dtype, region):
    region = tuple(max(side, 1) for side in region) if form.name == "TCMPS" else region
    w.call(
        form,
        dtype,
        region,
        or_larger=True,
        **{form.typed: w.source(dtype, *region)},
        dst=mask_for(w, *region, w.result),
    )


@recipe("TCVT")
def _convert(w, form, dtype, region):
    w.call(form, dtype, region, or_larger=True, dst=w.result(w.pick(ELEMENT_TYPES), *region))


@recipe("TQUANT", "TDEQUANT")
def _quantise(w, form, dtype, region):
    types = (dtype, F32) if form.name == "TQUANT" else (F32, dtype)
    given = {"src": w.source(types[1], *region), "dst": w.result(types[0], *region)}
    if has(form, "zero_point"):
        given["zero_point"] = w.integer(w.between(-200, 200))
    else:
        given |= {name: w.source(F32, region[0], 1, True) for name in ("scale", "offset") if has(form, name)}
    w.call(form, dtype, region, **given)


@recipe("reduce")
def _reduce(w, form, dtype, region):
    finds = "ARG" in form.name
    rows, cols = (max(side, 1) for side in region) if finds else perhaps_empty(w, region)
    reduced = (rows, 1) if form.name.startswith("TROW") else (1, cols)
    given = {"src": w.source(dtype, rows, cols)}
    if finds:
        given["dst_index" if has(form, "dst_index") else "dst"] = w.result(w.pick(INDEX_TYPES), *reduced)
    w.call(form, dtype, reduced, **given)


@recipe("partial")
def _partial(w, form, dtype, region):
    regions = [region, tuple(w.between(0, side + 1) for side in region)][:: w.pick((1, -1))]
    given = {f"src{at}": w.source(dtype, *part) for at, part in enumerate(regions)}
    if has(form, "dst_index"):
        index = w.pick(INDEX_TYPES)
        given |= {f"src{at}_index": w.source(index, *part) for at, part in enumerate(regions)}
        given["dst_index"] = w.result(index, *region)
    w.call(form, dtype, region, **given)


# Global memory.


def accumulator(w, dtype, region):
    """An Acc tile that holds a product."""
    factor, depth = I8 if dtype == I32 else F16, w.between(1, 5)
    a = w.loaded(w.any_values(factor, (region[0], depth)), loc=pto.TileType.Left)
    b = w.loaded(w.any_values(factor, (depth, region[1])), loc=pto.TileType.Right)
    result = w.declare(dtype, *region, loc=ACC)
    w.write("TMATMUL", result, a, b)
    return result


def scales(w, cols):
    make = w.any_values(F32, (1, cols))
    return w.loaded(make if w.chance(0.5) else lambda: make().view(U32).astype(U64), loc=pto.TileType.Scaling)


def leaving_accumulator(w, form, dtype, region):
    """The source and scales of a move, and the type that it gives."""
    scaled = has(form, "fp") or has(form, "pre_quant")
    if not scaled and (dtype not in (I32, F32) or w.chance(0.7)):
        return {"src": w.source(dtype, *region), "relu": pto.ReluPreMode.NoRelu}, dtype
    given = {"src": accumulator(w, dtype, region)} | ({"fp": scales(w, region[1])} if has(form, "fp") else {})
    return given, w.pick((I8, U8, I16, F16, BF16, F32) if scaled else (dtype, F16, BF16))


@recipe("TLOAD", "TPREFETCH", "TPREFETCH_ASYNC")
def _load(w, form, dtype, region):
    w.call(form, dtype, region, src=w.tensor(w.any_values(dtype, region)))


@recipe("TSTORE", "TSTORE_FP")
def _store(w, form, dtype, region):
    given, stored = leaving_accumulator(w, form, dtype, region)
    view = w.tensor(w.any_values(stored, region))
    if not is_float(stored) and w.chance(0.5):  # Every core adds into the first item's slice.
        view = view._replace(text=view.text.replace("item", "0"))
        given["atomic"] = pto.AtomicType.AtomicAdd
    w.call(form, dtype, region, dst=view, **given)


@recipe("memory table")
def _table(w, form, dtype, region):
    given = {option.name: w.option(option) for option in form.options}
    if given.get("atomic") is pto.ScatterAtomicOp.NONE:  # The indices may repeat.
        given["conflict"] = pto.ScatterConflict.Last
    by_rows = given.get("coalesce") is pto.Coalesce.Row
    shape = (w.between(1, 9), region[1]) if by_rows else (w.pick((1, 1, 3)), w.between(1, 50))
    size, index = shape[0] * (1 if by_rows else shape[1]), w.pick(INDEX_TYPES)
    stray = 5 * (has(form, "oob") and given["oob"].name != "Undefined")
    step, base = (dtype.itemsize, w.between(0, size - 1) * (index.kind == "i")) if has(form, "byte_base") else (1, 0)
    indices = (1, region[0]) if by_rows else region
    given["idx"] = w.loaded(lambda: ((w.rng.integers(-stray, size + stray, indices) - base) * step).astype(index))
    if has(form, "mask"):
        given["mask"] = mask(w, region)
    w.call(form, dtype, region, table=w.tensor(w.any_values(dtype, shape)), byte_base=w.integer(base * step), **given)


# Movement.


def destination(w, dtype, region):
    return w.result(dtype, *region) if w.chance(0.8) else w.declare(dtype, *region, loc=MAT)


@recipe("TMOV", "TMOV_FP")
def _move(w, form, dtype, region):
    given, moved = leaving_accumulator(w, form, dtype, region)
    w.call(
        form,
        dtype,
        region,
        dst=destination(w, moved, region),
        **given,
    )


def window(w, region):
    """A region inside another, and where it starts."""
    inner = [w.between(min(side, 1), side) for side in region]
    return inner, [w.integer(w.between(0, side - part)) for side, part in zip(region, inner, strict=True)]


@recipe("TEXTRACT dst0")
def _extract_two(w, form, dtype, region):
    given = {}
    for number in "01":
        inner, (given["row" + number], given["col" + number]) = window(w, region)
        given["dst" + number] = w.result(dtype, *inner)
    w.call(form, dtype, region, **given)


@recipe("TEXTRACT", "TEXTRACT_FP")
def _extract(w, form, dtype, region):
    (given, moved), (inner, (row, col)) = leaving_accumulator(w, form, dtype, region), window(w, region)
    w.call(form, dtype, region, dst=destination(w, moved, inner), row=row, col=col, **given)


@recipe("TINSERT", "TINSERT_FP")
def _insert(w, form, dtype, region):
    inner, (row, col) = window(w, region)
    given, moved = leaving_accumulator(w, form, dtype, inner)
    dst = w.source(moved, *region) if w.chance(0.8) else w.loaded(w.any_values(moved, region), loc=MAT)
    w.call(form, dtype, region, dst=dst, row=row, col=col, **given)


@recipe("TTRANS")
def _transpose(w, form, dtype, region):
    w.call(form, dtype, region, dst=w.result(dtype, *region[::-1]))


@recipe("TRESHAPE")
def _reshape(w, form, dtype, region):
    rows, row_bytes, other = w.pick((1, 2, 4)), w.pick((64, 128)), w.pick(ELEMENT_TYPES[:-1])
    shape = rows, row_bytes // dtype.itemsize
    new = w.pick(((1, rows * row_bytes), (rows, row_bytes), (2 * rows, row_bytes // 2)))
    new = new[0], new[1] // other.itemsize
    dst = w.declare(other, w.between(1, new[0]), w.between(1, new[1]), new)
    w.call(form, dtype, region, src=w.loaded(w.any_values(dtype, shape), shape), dst=dst)


@recipe("TFILLPAD", "TFILLPAD_INPLACE", "TFILLPAD_EXPAND")
def _fill_pad(w, form, dtype, region):
    pad = w.pick(pto.PadValue)
    src = w.loaded(w.any_values(dtype, region), pad=pad)
    shape = (src.value.shape[0] + ("EXPAND" in form.name), src.value.shape[1] + 32 * ("EXPAND" in form.name))
    dst = src if w.chance(0.4) else w.declare(dtype, *region, shape, pad=pad)
    w.call(form, dtype, region, dst=dst, src=src, private=["dst"])
    w.set_valid(dst, *dst.value.shape)
    w.keep(dst)


@recipe("TCONCAT idx0")
def _concatenate_fronts(w, form, dtype, region):
    (rows, cols), index = region, w.pick(INDEX_TYPES)
    lengths = [w.loaded(lambda: (w.rng.integers(0, cols + 1, (rows, 1)) * index.itemsize).astype(index)) for _ in "01"]
    given = {"dst": w.declare(dtype, rows, w.between(1, 2 * cols + 1)), "idx0": lengths[0], "idx1": lengths[1]}
    if has(form, "dst_idx"):
        given["dst_idx"] = w.result(index, rows, 1)
    w.call(form, dtype, region, private=["dst"], **given)
    total = " + ".join(f"{length.text}[row, 0]" for length in lengths)
    w.store_fronts(given["dst"], f"min(({total}) // {index.itemsize}, {given['dst'].cols})")


@recipe("TCONCAT")
def _concatenate(w, form, dtype, region):
    more = w.between(0, 20)
    w.call(form, dtype, region, src1=w.source(dtype, region[0], more), dst=w.result(dtype, region[0], region[1] + more))


@recipe("TINTERLEAVE", "TDEINTERLEAVE", "TSCAN", "TTRI")
def _plain(w, form, dtype, region):
    w.call(form, dtype, region, diagonal=w.integer(w.between(-9, 20)))


@recipe("matrix")
def _multiply(w, form, dtype, region):
    rows, cols, depth = 1 if "GEMV" in form.name else region[0], region[1], w.between(1, 40)
    total = {"i": I32, "u": U32}.get(dtype.kind, F64 if dtype == F64 else F32)
    given = {
        "a": w.loaded(w.any_values(dtype, (rows, depth)), loc=pto.TileType.Left),
        "b": w.loaded(w.any_values(dtype, (depth, cols)), loc=pto.TileType.Right),
        "dst": w.declare(total, rows, cols, loc=ACC),
    }
    if has(form, "acc"):
        given["acc"] = given["dst"] if w.chance(0.5) else w.declare(total, rows, cols, loc=ACC)
        w.write("TMATMUL", given["acc"], given["a"], given["b"])
    if has(form, "bias"):
        given["bias"] = w.loaded(w.any_values(total, (1, cols)), loc=pto.TileType.Bias)
    w.call(form, dtype, region, **given)


@recipe("setup")
def _setup(w, form, dtype, region):
    """TPRINT stands in a branch that is never taken."""
    if form.name == "TPRINT":
        is_tile = form.operands[0].kind.name == "TILE"
        src = w.source(dtype, *region) if is_tile else w.tensor(w.any_values(dtype, region))
        with w.block("if item < 0:"):
            w.write(form.name, src)
    else:
        w.call(form, dtype, region, **({"fp": scales(w, region[1])} if has(form, "fp") else {}))


# The irregular family.


@recipe("TCI")
def _count(w, form, dtype, region):
    w.call(form, dtype, (1, region[1]))


def offsets_within(w, held, shape):
    """Random flat offsets of a tile's valid elements."""
    order = "C" if held.value.layout is pto.BLayout.RowMajor else "F"
    return np.ravel_multi_index([w.rng.integers(0, side, shape) for side in held.region], held.value.shape, order=order)


@recipe("TGATHER indices")
def _gather(w, form, dtype, region):
    by_row, index = w.chance(0.3), w.pick(INDEX_TYPES)
    src = w.source(dtype, max(region[0], 1), max(region[1], 1), or_larger=True)
    if by_row:
        indices = integers(w, index, region, 0, src.rows - 1)
    else:
        indices = w.loaded(lambda: (offsets_within(w, src, region) % (np.iinfo(index).max + 1.0)).astype(index))
    w.call(form, dtype, region, src=src, indices=indices, by_row=by_row)


@recipe("TSCATTER indices")
def _scatter(w, form, dtype, region):
    by_row, index, (rows, cols) = w.chance(0.3), w.pick(INDEX_TYPES), region
    dst = w.result(dtype, max(rows, 1), max(cols, 1))
    places = np.tile(np.arange(rows)[:, None], cols)

    def distinct():
        drawn = w.rng.permuted(places, axis=0) if by_row else w.rng.choice(np.prod(dst.value.shape), region, False)
        return drawn.astype(index)

    w.call(form, dtype, region, dst=dst, indices=w.loaded(distinct), by_row=by_row)


@recipe("TGATHER pattern", "TSCATTER pattern")
def _pattern(w, form, dtype, region):
    pattern, axis, (rows, cols) = w.pick(pto.MaskPattern), w.pick(pto.GatherAxis), region
    period, cols = 4 // pattern.name.count("1"), cols + -cols % 32 if w.target or w.chance(0.3) else max(cols, 1)
    rows = max(rows, 1)
    spread = (rows, cols * period) if axis is pto.GatherAxis.ROW else (rows * period, cols)
    packed = w.pick(((rows, cols), (1, rows * cols))) if axis is pto.GatherAxis.ROW else (rows, cols)
    if form.name == "TGATHER":
        given = {"dst": w.declare(dtype, *packed, packed)}
    else:
        given = {"src": w.loaded(w.any_values(dtype, packed), packed)}
    w.call(form, dtype, spread, pattern=pattern, axis=axis, **given)


@recipe("TGATHER counts")
def _gather_matches(w, form, dtype, region):
    dst, counts = w.declare(w.pick((I32, U32)), *region), w.declare(w.pick((I32, U32)), region[0], 1)
    k, mode = integers(w, w.pick(INDEX_TYPES), (region[0], 1), -3, 9), w.pick((pto.CmpMode.GT, pto.CmpMode.EQ))
    w.call(form, dtype, region, dst=dst, counts=counts, k=k, mode=mode, private=["dst"])
    w.store_fronts(dst, f"{counts.text}[row, 0]")


@recipe("TGATHERB")
def _gather_blocks(w, form, dtype, region):
    per_block, blocks = 32 // dtype.itemsize, w.between(1, 6)
    src = w.loaded(w.any_values(dtype, (2, blocks * per_block)), (2, blocks * per_block))
    shape = region[0], -(-region[1] // per_block)
    offsets = w.loaded(lambda: (32 * w.rng.integers(0, 2 * blocks, shape)).astype(U32))
    w.call(form, dtype, region, src=src, offsets=offsets)


@recipe("TCOMPRESS")
def _compress(w, form, dtype, region):
    in_place = w.chance(0.2)
    src = w.loaded(w.any_values(dtype, region)) if in_place else w.source(dtype, *region)
    dst, count = src if in_place else w.declare(dtype, *region), w.declare(w.pick((I32, U32)), region[0], 1)
    w.call(form, dtype, region, dst=dst, count=count, src=src, mask=mask(w, region), private=["dst"])
    w.store_fronts(dst, f"{count.text}[row, 0]")


@recipe("THISTOGRAM")
def _histogram(w, form, dtype, region):
    byte, src = w.pick(pto.HistByte), w.source(dtype, *region)
    higher = max(dtype.itemsize - 1 - byte.value, 1)
    rows, shape = (
        (region[0], (region[0] + 32 - region[0] % 32, 1)) if dtype == U16 else (higher, (higher, src.value.shape[1]))
    )
    idx = w.loaded(lambda: w.rng.choice([0, 0, 0, 1, 255], (rows, 1)).astype(U8), shape)
    w.call(form, dtype, region, src=src, idx=idx, byte=byte, dst=w.result(U32, region[0], 256))


@recipe("TCOUNT")
def _count_values(w, form, dtype, region):
    bins = w.between(1, 200)
    counts = w.loaded(w.any_values(w.pick((I32, U32)), (region[0], bins)))
    w.call(form, dtype, region, dst=counts, src=integers(w, dtype, region, 0, bins + 9))


@recipe("TROWSORT")
def _sort_rows(w, form, dtype, region):
    bits = w.between(1, min(8 * dtype.itemsize - 1, 62))
    w.call(
        form,
        dtype,
        region,
        **({"src": integers(w, dtype, region, 0, 2**bits - 1), "bits": bits} if w.chance(0.4) else {}),
    )


@recipe("TSORT")
def _sort_runs(w, form, dtype, region):
    w.call(form, dtype, region, dst_index=w.result(U32, *region), sort_width=w.pick((1, 3, 8, 32, 32, 50, 64)))


@recipe("TSORT32")
def _sort_records(w, form, dtype, region):
    rows, cols = region
    idx = w.source(U32, w.pick((min(rows, 1), rows)), cols)
    w.call(form, dtype, region, idx=idx, dst=w.result(dtype, rows, cols * 8 // dtype.itemsize))


@np.errstate(all="ignore")
def sorted_row(w, dtype, count, descending, nan_first=False):
    drawn = w.any_values(dtype, count)()
    keys = (-drawn.astype(F64) if is_float(dtype) else ~drawn) if descending else drawn
    return drawn[np.lexsort((keys, ~np.isnan(drawn) & nan_first))][None]


def sorted_records(w, dtype, count):
    keys = sorted_row(w, dtype, count, descending=True, nan_first=True).view(unsigned(dtype))
    return (keys | w.rng.integers(0, 2**32, count, U64) << 32).view(dtype)


@recipe("TMRGSORT descending")
def _merge_values(w, form, dtype, region):
    descending, counts = w.chance(0.5), (region[1], w.between(0, 70))
    given = {f"src{at}": w.loaded(lambda n=n: sorted_row(w, dtype, n, descending)) for at, n in enumerate(counts)}
    w.call(form, dtype, (1, sum(counts)), descending=descending, **given)


@recipe("TMRGSORT block_len")
def _merge_blocks(w, form, dtype, region):
    length, blocks = w.pick((64, 128, 192)), w.pick((4, 8))
    src = w.loaded(lambda: np.hstack([sorted_records(w, dtype, length * dtype.itemsize // 8) for _ in range(blocks)]))
    w.call(form, dtype, src.region, src=src, block_len=w.integer(length))


@recipe("TMRGSORT executed")
def _merge_lists(w, form, dtype, region):
    counts, width = {part.name: w.between(0, 40) for part in form.operands[2:]}, 8 // dtype.itemsize
    given = {name: w.loaded(lambda n=n: sorted_records(w, dtype, n)) for name, n in counts.items()}
    dst = w.declare(dtype, 1, width * w.between(1, sum(counts.values()) + 5))
    executed = w.declare(w.pick((U16, I32, U32)), 1, len(counts))
    w.call(form, dtype, region, dst=dst, executed=executed, private=["dst"], **given)
    w.store_fronts(dst, f"{width} * ({' + '.join(f'{executed.text}[0, {at}]' for at in range(len(counts)))})")
