"""An instruction's arguments as the header sends them."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ptokit.dtypes import DType
from ptokit.readers.cpp import vocabulary
from ptokit.readers.cpp.channel import Tag


class Unseen(Exception):
    """The kernel uses what this names, and the simulator has no model of it. The driver adds the line."""


class TileKey(NamedTuple):
    """What tells one tile from another: its type, and the TASSIGN that placed it."""

    loc: int
    code: int
    height: int
    width: int
    outer: int
    inner: int
    fractal_bytes: int
    pad: int
    placed_at: int
    address: int
    is_alias: int


class TileWords(NamedTuple):
    key: TileKey
    rows: int
    cols: int


class ViewWords(NamedTuple):
    code: int
    layout: int
    pointer: int
    shape: Sequence[int]
    stride: Sequence[int]


class Mode(NamedTuple):
    kind: str
    name: str | None


class Constant(NamedTuple):
    """A number that is a template argument."""

    value: int


class Counts(NamedTuple):
    """A MrgSortExecutedNumList, for the simulator to fill."""


# A plain number is a NumPy scalar, and an array of them is a list.
Argument: TypeAlias = TileWords | ViewWords | Mode | Constant | Counts | np.generic | list[Any]
_KEY_WORDS = len(TileKey._fields)


def dtype_of(code: int) -> DType:
    if code not in vocabulary.DTYPES:
        known = 0 < code <= len(vocabulary.CLASS_TYPES)
        raise Unseen(f"the element type {vocabulary.CLASS_TYPES[code - 1]}" if known else "elements of such a type")
    return vocabulary.DTYPES[code]


def number_from(word: int, dtype: DType) -> Any:
    return np.frombuffer(struct.pack("q", word), dtype, 1)[0]


def tile_at(words: Sequence[int], at: int) -> TileWords:
    return TileWords(TileKey._make(words[at : at + _KEY_WORDS]), words[at + _KEY_WORDS], words[at + _KEY_WORDS + 1])


def arguments_of(words: Sequence[int]) -> list[Argument]:
    """`words` is a call's, whose first is the instruction's number."""
    found: list[Any] = []
    at, open_array, missing = 1, found, 0
    while at < len(words):
        tag, at = words[at], at + 1
        if tag == Tag.TILE:
            found.append(tile_at(words, at))
            at += _KEY_WORDS + 2
        elif tag == Tag.VIEW:
            found.append(
                ViewWords(words[at], words[at + 1], words[at + 2], words[at + 3 : at + 8], words[at + 8 : at + 13])
            )
            at += 13
        elif tag == Tag.MODE:
            kind = vocabulary.MODE_TYPES[words[at] - 1]
            found.append(Mode(kind, vocabulary.name_in(kind, words[at + 1])))
            at += 2
        elif tag == Tag.ARRAY:
            found.append(open_array := [])
            missing, at = words[at], at + 1
        elif tag == Tag.COUNTS:
            found.append(Counts())
        else:
            number, at = number_from(words[at + 1], dtype_of(words[at])), at + 2
            (open_array if missing else found).append(Constant(int(number)) if tag == Tag.CONSTANT else number)
            missing -= bool(missing)
    return found
