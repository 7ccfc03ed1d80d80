"""What the text of a type, a number or an attribute means."""

from __future__ import annotations

import enum
import functools
import re
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias, TypeVar

from ptokit import ir
from ptokit.dtypes import BF16, BOOL, ELEMENT_TYPES, F4_E1M2, F4_E2M1, F8_E8M0, FLOATS, I64, INTEGERS, DType, bit_width
from ptokit.readers.pto.syntax import Unreadable, quoted

Member = TypeVar("Member", bound=enum.Enum)


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


def _spellings(dtype: DType) -> list[str]:
    if dtype in INTEGERS:
        return [f"{prefix}{bit_width(dtype)}" for prefix in (("ui",) if dtype.kind == "u" else ("i", "si"))]
    if dtype in FLOATS:
        return ["bf16" if dtype == BF16 else f"f{bit_width(dtype)}"]
    return ["i1"] if dtype == BOOL else [_plain(dtype.name).replace("float", "f")]


_NUMBER_TYPES = {"index": I64} | {name: dtype for dtype in ELEMENT_TYPES for name in _spellings(dtype)}
_NUMBER_TYPES |= {"f8e8m0": F8_E8M0, "f8e8m0fnu": F8_E8M0, "f4e2m1x2": F4_E2M1, "f4e1m2x2": F4_E1M2}


class TileType(NamedTuple):
    """A side of `valid` is None if it is given at run time."""

    loc: ir.TileType
    dtype: DType
    shape: tuple[int, int]
    valid: tuple[int | None, int | None]
    layout: ir.BLayout
    inner_layout: ir.SLayout
    pad: ir.PadValue
    slots: int = 1  # Of a multi_tile_buf.


class Shaped(NamedTuple):
    """A pointer, a view or an array. `family` is the type's name, and a side of None is given at run time."""

    family: str
    dtype: DType
    shape: tuple[int | None, ...]


Type: TypeAlias = "DType | TileType | Shaped"


def integer(text: str) -> int:
    if not re.fullmatch("-?(0x[0-9a-fA-F]{1,16}|[0-9]{1,20})", text):
        raise Unreadable(f"expected an integer of at most 64 bits, not `{quoted(text)}`")
    return int(text, 16 if "x" in text else 10)


def truth(text: str) -> bool:
    if text not in ("true", "false", "0", "1"):
        raise Unreadable(f"expected true or false, not `{quoted(text)}`")
    return text in ("true", "1")


def word(text: str) -> str:
    """The word that `#pto<round_mode RINT>`, `#pto.pipe<PIPE_V>`, `<PIPE_V>` or `"PIPE_V"` gives."""
    return "".join(re.findall(r"[\w.-]+", text)[-1:])


def choice(text: str, choices: Iterable[str]) -> str:
    if word(text) not in choices:
        raise Unreadable(f"expected one of {', '.join(choices)}, not `{quoted(text)}`")
    return word(text)


def member(text: str, kind: type[Member]) -> Member:
    """The format spells `RoundMode.CAST_RINT` as RINT, `Pipe.V` as PIPE_V, and `SLayout.NoneBox` as none_box."""
    wanted = _plain(word(text).removeprefix("PIPE_").removeprefix("CAST_"))
    for name, each in kind.__members__.items():
        if _plain(name.removeprefix("CAST_")) == wanted:
            return each
    raise Unreadable(f"`{quoted(text)}` is no {kind.__name__} that ptokit has: those are {', '.join(kind.__members__)}")


def numbered(text: str, kind: type[Member], first: int | None = None) -> Member:
    """A member by its name or its value. With `first`, the format counts the members from that number instead."""
    if not word(text).isdigit():
        return member(text, kind)
    members = {each.value if first is None else at + first: each for at, each in enumerate(kind)}
    return members.get(integer(word(text))) or member(text, kind)


def _number_type(text: str) -> DType:
    name = text.strip().removeprefix("!pto.").lower()
    if name not in _NUMBER_TYPES:
        raise Unreadable(f"ptokit has no type `{quoted(text)}`")
    return _NUMBER_TYPES[name]


def _side(text: str) -> int | None:
    return None if text in ("?", "-1") else integer(text)


def _shape_and_element(text: str) -> tuple[tuple[int | None, ...], DType]:
    element = re.sub(r"^(?:(?:\d+|\?)x)*", "", text)
    return tuple(map(_side, text[: len(text) - len(element)].split("x")[:-1])), _number_type(element)


_TILE_DEFAULTS = {
    "blayout": "row_major",
    "slayout": "none_box",
    "pad": "0",
    "fractal": "512",
    "compact": "0",
    "count": "1",
}
_TILE_FIELDS = {*_TILE_DEFAULTS, "loc", "dtype", "rows", "cols", "v_row", "v_col", "valid"}


def _tile_type(parts: list[str]) -> TileType:
    fields = _TILE_DEFAULTS | dict(part.partition("=")[::2] for part in parts if "=" in part)
    bare = [part for part in parts if "=" not in part]
    if len(bare) == 2:
        fields["loc"], (shape, dtype) = bare[0], _shape_and_element(bare[1])
    elif not bare and fields.keys() >= {"loc", "dtype", "rows", "cols"}:
        shape, dtype = (_side(fields["rows"]), _side(fields["cols"])), _number_type(fields["dtype"])
    else:
        raise Unreadable("a tile's type is written as in !pto.tile_buf<vec, 8x64xf32>")
    if unknown := fields.keys() - _TILE_FIELDS:
        raise Unreadable(f"a tile's type has no field `{quoted(min(unknown))}`")
    rows, cols = shape if len(shape) == 2 else (None, None)
    if rows is None or cols is None or rows < 1 or cols < 1:
        raise Unreadable("a tile has two sides, and its type gives each as a positive number")
    across = fields.get("valid", f"{fields.get('v_row', rows)}x{fields.get('v_col', cols)}").partition("x")
    loc, inner = (
        member("vec" if fields["loc"] == "ub" else fields["loc"], ir.TileType),
        member(fields["slayout"], ir.SLayout),
    )
    if loc is ir.TileType.Scaling and inner is not ir.SLayout.NoneBox:  # The format has one name for three buffers.
        loc = ir.TileType.ScaleLeft if inner is ir.SLayout.RowMajor else ir.TileType.ScaleRight
    return TileType(
        loc,
        dtype,
        (rows, cols),
        (_side(across[0]), _side(across[2])),
        member(fields["blayout"], ir.BLayout),
        inner,
        numbered(fields["pad"], ir.PadValue, first=0),
        integer(fields["count"]),
    )


@functools.lru_cache(maxsize=1024)
def type_of(text: str) -> Type:
    family, bracket, inside = "".join(text.split()).removeprefix("!pto.").partition("<")
    if not bracket:
        return _number_type(text)
    parts = inside[:-1].split(",")
    if family in ("tile_buf", "multi_tile_buf", ""):
        return _tile_type([part.removeprefix("!pto.tile_buf<").removesuffix(">") for part in parts])
    if family == "eventid_array":
        return Shaped(family, I64, (integer(parts[0]),))
    if family not in ("ptr", "tensor_view", "partition_tensor_view", "local_array", "vector"):
        raise Unreadable(f"ptokit does not read the type `{quoted(text)}`")
    if family == "ptr" and parts[1:] and word(parts[1]) != "gm":
        raise Unreadable(f"`{quoted(text)}` points into an on-chip buffer, which ptokit reaches only through tiles")
    shape, dtype = _shape_and_element(parts[0])
    return Shaped(family, dtype, shape)


def identifier(name: str) -> str:
    """A name from the file, as one that is harmless in any generated source or message."""
    letters = re.sub(r"\W", "_", name.lstrip("%@")[:120], flags=re.ASCII)
    return letters if re.match("[A-Za-z_]", letters) else f"v{letters}"
