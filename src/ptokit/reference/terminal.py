"""The reference in a terminal."""

import difflib

from rich.console import Group, RenderableType
from rich.markdown import Markdown
from rich.table import Table
from rich.text import Text

from ptokit.isa.removed import LINX_ONLY, REMOVED, RENAMED, why_missing
from ptokit.isa.variants import VARIANTS
from ptokit.lang.intrinsics import INTRINSICS
from ptokit.lang.signatures import DEVICE_CALLS
from ptokit.reference.entry import entry
from ptokit.reference.listing import families, is_extension


def describe(name: str | None = None) -> RenderableType:
    """An instruction's entry, or all the names by family. Any case will do; another name is a ValueError."""
    return _listing() if name is None else Markdown("\n\n".join(entry(_known(name))), code_theme="ansi_dark")


def _listing() -> RenderableType:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    for family, names in families().items():
        table.add_row(family, " ".join(name + "†" * is_extension(name) for name in names))
    table.add_row("uses of those", " ".join(VARIANTS))
    return Group(table, Text("\n† has no Ascend intrinsic. `ptokit isa NAME` shows an entry, with an example."))


def _known(name: str) -> str:
    names = (*INTRINSICS, *DEVICE_CALLS, *VARIANTS, *LINX_ONLY, *REMOVED, *RENAMED)
    spellings = {known.rpartition(".")[2].upper(): known for known in DEVICE_CALLS}
    spellings |= {known.upper(): known for known in names}
    wanted = name.upper().removeprefix("PTO.")
    if wanted in spellings:
        if wanted not in VARIANTS and (reason := why_missing(spellings[wanted])):
            raise ValueError(reason)
        return spellings[wanted]
    close = [spellings[known] for known in difflib.get_close_matches(wanted, [*map(str.upper, INTRINSICS)])]
    hint = f"did you mean {' or '.join(close)}?" if close else "`ptokit isa` lists them all"
    raise ValueError(f"no instruction is named {name!r}; {hint}")
