"""Elements on chip, and their keys.

An element is its own bits, sign-extended to an int32 *word*, or two words for a 64-bit type, the low one first.
Its key has as many words. Keys compare as signed integers, from the top word down, and the least comes first.
"""

from typing import TypeAlias

import ptokit.lang as pto
from ptokit.dtypes import F16, F32, I8, I16, I32, I64, DType
from ptokit.kernels import vectors as v
from ptokit.selection.targets.ascend import tiles as t
from ptokit.selection.targets.ascend.spec import Spec

Words: TypeAlias = tuple[pto.Tile, ...]
EVEN, ODD = pto.MaskPattern.P0101, pto.MaskPattern.P1010


def split(spec: Spec, raw: pto.Tile) -> Words:
    """The words of one row of elements."""
    if spec.words == 2:
        pairs = v.row(I32, 2 * raw.shape[1], 2 * raw.valid_cols)
        pto.TRESHAPE(pairs, raw)
        low, high = v.like(raw, I32), v.like(raw, I32)
        pto.TGATHER(low, pairs, EVEN)
        pto.TGATHER(high, pairs, ODD)
        return low, high
    if spec.target == "a2a3" and raw.dtype != I32:
        return (v.converted(v.converted(raw, F16 if raw.dtype == I8 else F32), I32),)
    return (v.converted(raw, I32),)


def joined(words: Words, dtype: DType) -> pto.Tile:
    """Undo `split`."""
    if dtype == I64:
        pairs = v.row(I32, 2 * words[0].shape[1], 2 * words[0].valid_cols)
        highs, raw = v.like(pairs), v.like(words[0], I64)
        pto.TSCATTER(pairs, words[0], EVEN)
        pto.TSCATTER(highs, words[1], ODD)
        pto.TOR(pairs, pairs, highs)
        pto.TRESHAPE(raw, pairs)
        return raw
    if dtype == I8:
        return v.converted(v.converted(v.converted(words[0], I16), F16), I8)
    return v.converted(words[0], dtype)


def loaded(spec: Spec, row: pto.Tensor, start: int, count: int, capacity: int) -> Words:
    return split(spec, v.loaded(row, start, count, capacity))


def gathered(words: Words, columns: pto.Tile) -> Words:
    low = v.gathered(words[0], columns)
    return (low, v.gathered(words[1], columns)) if len(words) == 2 else (low,)


def canonical(spec: Spec, words: Words) -> Words:
    """Each zero becomes +0.0, and each NaN the quiet one."""
    if not spec.infinity:
        return words
    magnitude = v.applied(pto.TANDS, words[-1], ~spec.sign)
    if spec.words == 2:
        # The lowest bit now stands for the low word too, which is all that the two tests below need of it.
        pto.TOR(magnitude, magnitude, v.chosen(t.equal(words[0], 0), words[0], 1))
    number = t.at_most(spec, magnitude, spec.infinity)
    top = v.chosen(number, v.chosen(t.equal(magnitude, 0), magnitude, words[-1]), spec.quiet_nan)
    return (v.chosen(number, words[0], 0), top) if spec.words == 2 else (top,)


def keys_of(spec: Spec, words: Words) -> Words:
    if spec.words == 2:
        low, high = _wide_keys(spec, words)
        return (v.applied(pto.TNOT, low), v.applied(pto.TNOT, high)) if spec.descending else (low, high)
    keys = _keys(spec, words[0])
    return (v.applied(pto.TNOT, keys) if spec.descending else keys,)


def words_of(spec: Spec, keys: pto.Tile) -> pto.Tile:
    """Undo `keys_of` for a type of one word. Which zero or NaN it was, or which true byte, is lost."""
    ascending = v.applied(pto.TNOT, keys) if spec.descending else keys
    if spec.dtype.kind in "ub":
        bits = v.applied(pto.TSHLS, ascending, 32 - spec.word_bits)
        return (
            v.applied(pto.TXORS, bits, t.LEAST)
            if spec.word_bits == 32
            else v.applied(pto.TSHRS, bits, 32 - spec.word_bits)
        )
    signed = ascending if spec.word_bits == 32 else v.applied(pto.TADDS, ascending, spec.sign)
    if not spec.infinity:
        return signed
    magnitudes = v.applied(pto.TMAX, signed, v.applied(pto.TNEG, signed))
    return v.applied(pto.TOR, magnitudes, v.applied(pto.TANDS, signed, spec.sign))


def may_differ(spec: Spec, bits: pto.Tile) -> bool:
    """Whether any of the words that `words_of` gave may not be its element's own."""
    if not spec.infinity:
        return spec.dtype.kind == "b"
    magnitudes = v.applied(pto.TANDS, bits, ~spec.sign)
    least, greatest = t.reduced(pto.TROWMIN, magnitudes), t.reduced(pto.TROWMAX, magnitudes)
    return bool(least[0, 0] == 0 or greatest[0, 0] > spec.infinity)


def last_number(spec: Spec) -> int:
    """The top word of infinity's ascending key. Only a NaN's is greater."""
    return spec.infinity - (spec.sign if spec.word_bits < 32 else 0)


def _keys(spec: Spec, bits: pto.Tile) -> pto.Tile:
    """Keys of fewer than 32 bits are never negative, so that they share their leading bytes."""
    if spec.dtype.kind in "ub":
        if spec.word_bits == 32:
            return v.applied(pto.TXORS, bits, t.LEAST)
        unsigned = v.applied(pto.TANDS, bits, (1 << spec.word_bits) - 1)
        return v.applied(pto.TMINS, unsigned, 1) if spec.dtype.kind == "b" else unsigned
    keys = _signed_magnitudes(spec, bits) if spec.infinity else bits
    return keys if spec.word_bits == 32 else v.applied(pto.TSUBS, keys, spec.sign)


def _signed_magnitudes(spec: Spec, bits: pto.Tile) -> pto.Tile:
    """Both zeros give 0, and every NaN one more than infinity."""
    magnitudes, keys = v.applied(pto.TANDS, bits, ~spec.sign), v.applied(pto.TSHRS, bits, 31)
    pto.TORS(keys, keys, 1)
    pto.TMUL(keys, keys, magnitudes)
    pto.TSELS(keys, t.at_most(spec, magnitudes, spec.infinity), keys, spec.infinity + 1)
    return keys


def _wide_keys(spec: Spec, words: Words) -> Words:
    bits = canonical(spec, words)
    low = v.applied(pto.TXORS, bits[0], t.LEAST)
    if not spec.infinity:
        return low, v.applied(pto.TXORS, bits[1], t.LEAST) if spec.dtype.kind == "u" else bits[1]
    flips = v.applied(pto.TSHRS, bits[1], 31)
    return v.applied(pto.TXOR, low, flips), v.applied(pto.TXOR, bits[1], v.applied(pto.TANDS, flips, t.GREATEST))
