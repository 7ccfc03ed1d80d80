"""Users' names and lines as C++ identifiers, comments and strings."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

WIDTH = 120
INDENT = "    "
_KEYWORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield compl
concept const const_cast consteval constexpr constinit continue contract_assert decltype default delete do double
dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace new
noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
return short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try
typedef typeid typename typeof union unsigned using virtual void volatile while xor xor_eq
"""
# Lower-case macros, built-in variables, and what the exported code itself names.
_TAKEN = """
errno linux unix i386 stdin stdout stderr math_errhandling aicore block_idx block_num half main std pto ptokit
set_flag wait_flag pipe_barrier set_ffts_base_addr core_id core_count valid_rows valid_cols as cut like transposed
narrowed whole_words row_indices match_mask from_bits to_float to_bfloat16 to_int64 min_of max_of abs_of floor_div
floor_mod floor_of ceil_of trunc_of rint_of sqrt_of leading_zeros load_scalar store_scalar store_counts quant_scale
rtGetC2cCtrlAddr set_atomic_none set_mask_norm set_vector_mask set_loop_size_outtoub set_loop_size_outtol1 single_pass
wait_for_vector_pipe drop_scalar_cache require_at_launch trap tile_at scratch_at pipe_event row_at int_at bit_length
in_boxes in_pairs global_scales channels_in_block feature_map room_for_planes global_planes
comm on_device chunk_for views_of one_run
subcore_id cube_half vector_half no_half set_intra_block wait_intra_block ffts_cross_core_sync wait_flag_dev getFFTSMsg
"""
_RESERVED = frozenset((_KEYWORDS + _TAKEN).split())
# Capitals may be a macro or a type of the library's, and so may these.
_SUSPECT = re.compile(r"[A-Z]..*|.*_t|(s[ai]|sigev)_[a-z_]+|st_[acm]time|sched_priority")
_BREAKS = re.compile(r'"(?:\\.|[^"\\])*"|/\*.*?\*/|//.*|[][(){}]|(?P<gap>[,;] | (?:&&|\|\||[-+*?:&|^]) )')


def identifier(name: str) -> str:
    """The name itself where C++ allows it. Letters of any script stay, if they are old enough for every compiler."""
    letters = (
        letter
        if letter.isascii() or unicodedata.ucd_3_2_0.category(letter) in ("Lu", "Ll", "Lo")
        else f"u{ord(letter):04x}"
        for letter in name
    )
    text = "_".join(re.findall(r"[^\W_]+", "".join(letters))) or "unnamed"
    text = f"n{text}" if text[0].isdigit() else text
    return f"{text}_" if text in _RESERVED or _SUSPECT.fullmatch(text) else text


def comment(text: str) -> str:
    """Nothing in the text can end the comment early, join the next line to it, or reorder what a reader sees."""
    shown = "".join(letter if letter.isprintable() else " " for letter in text)
    return f"// {shown}".replace("??/", "?? /").rstrip("\\ ")


def wrapped(opening: str, parts: Sequence[str], closing: str, indent: str = "") -> list[str]:
    """A call or a declaration, on one line if it fits."""
    line = f"{indent}{opening}{', '.join(parts)}{closing}"
    if len(line) <= WIDTH or not parts:
        return [line]
    lines = [indent + opening, indent + INDENT]
    for part in (*(f"{part}," for part in parts[:-1]), parts[-1] + closing):
        if lines[-1].strip() and len(lines[-1] + part) > WIDTH:
            lines.append(indent + INDENT)
        lines[-1] += f"{part} "
    return [part for line in lines for part in folded(line.rstrip())]


def folded(line: str) -> list[str]:
    """A line of code that is too long breaks after a separator or an operator, within as few brackets as can be."""
    if len(line) <= WIDTH:
        return [line]
    depth, breaks = 0, []
    for found in _BREAKS.finditer(line):
        depth += (found[0] in "([{") - (found[0] in ")]}")
        if found["gap"] and WIDTH // 3 < found.end() <= WIDTH + 1:
            breaks.append((-depth, found["gap"] in (", ", "; "), found.end()))
    if not breaks:
        return [line]
    indent, at = line[: len(line) - len(line.lstrip())], max(breaks)[-1]
    rest = indent + INDENT + line[at:]
    return [line[:at].rstrip(), *folded(rest)] if len(rest) < len(line) else [line]


class Names:
    """Gives each thing a name that hides no other."""

    def __init__(self) -> None:
        self._given: dict[Hashable, str] = {}
        self._visible: set[str] = set()
        self.used: set[Hashable] = set()

    def fresh(self, hint: str, *others: str) -> str:
        """The first of the hints that is free, or else the first with a number."""
        names = [identifier(each) for each in (hint, *others)]
        name, number = next((name for name in names if name not in self._visible), names[0]), 1
        stem = name.rstrip("_")
        while name in self._visible:
            number += 1
            name = f"{stem}_{number}"
        self._visible.add(name)
        return name

    def declare(self, thing: Hashable, hint: str, *others: str) -> str:
        self._given[thing] = self.fresh(hint, *others)
        return self._given[thing]

    def holder(self, hint: str) -> Hashable:
        """What has that name here, if anything."""
        name = identifier(hint)
        things = (thing for thing, given in reversed(self._given.items()) if given == name)
        return next(things, None) if name in self._visible else None

    def get(self, thing: Hashable, default: str) -> str:
        return self._given.get(thing, default)

    def spell(self, thing: Hashable, text: str) -> None:
        """Have an expression stand for a thing that is never declared."""
        self._given[thing] = text

    def __getitem__(self, thing: Hashable) -> str:
        self.used.add(thing)
        return self._given[thing]

    @contextmanager
    def scope(self) -> Iterator[None]:
        outer = set(self._visible)
        yield
        self._visible = outer


class FunctionNames(Names):
    """A function's own names. What only its caller has becomes one of its `parameters` when it is first asked for."""

    def __init__(self, caller: Names) -> None:
        super().__init__()
        self._caller, self.every = caller, set[str]()
        self.parameters: dict[Hashable, str] = {}

    def fresh(self, hint: str, *others: str) -> str:
        self._visible.update(self.parameters.values())
        self.every.add(name := super().fresh(hint, *others))
        return name

    def unique(self, hint: str) -> str:
        """A name that no block of the function has yet."""
        with self.scope():
            self._visible |= self.every
            return self.fresh(hint)

    def add_parameter(self, thing: Hashable, hint: str) -> None:
        self.parameters[thing] = self._given[thing] = self.unique(hint)

    def __getitem__(self, thing: Hashable) -> str:
        if thing not in self._given:
            self.add_parameter(thing, self._caller[thing])
        return super().__getitem__(thing)
