"""The pages about the whole set: the index, the support matrix and the migration page."""

import re
from collections.abc import Iterator

from ptokit.isa import INSTRUCTIONS
from ptokit.isa.model import Form
from ptokit.isa.removed import LINX_ONLY, REMOVED, RENAMED
from ptokit.isa.targets import TARGETS
from ptokit.isa.variants import VARIANTS
from ptokit.lang.signatures import CONTROLS, DEVICE_CALLS
from ptokit.reference.listing import families, is_extension
from ptokit.reference.markup import escaped, table

_INTRODUCTION = """\
Each instruction is a function of `ptokit.lang`, with PTO's name and operand order. Its page gives its meaning, types,
pipe and constraints, and an example that runs as shown; `ptokit isa NAME` prints the same entry in a terminal.
See also [what each target and back end supports](support.md), and [the names that PTO dropped](migration.md).

- Every instruction takes `wait=`, an event or several, and returns its own event. Options such as `mode=` must be
  known when compiling.
- In a formula, `r` and `c` range over a valid region. A tile that is *written* is undefined outside what the
  instruction wrote; one that is *updated in place* keeps the rest.
- A scalar takes its operand's type: an integer type keeps the low bits, and a float type rounds to nearest even.
  Integer arithmetic wraps.
- A *ruling* settles a case where PTO's formal specification and Ascend's interface differ, or where both are silent.
- † marks an *extension*, for which Ascend has no intrinsic.
- The examples run without `target=`, so that their tiles can be tiny. On a chip, a row is a multiple of 32 bytes.
- A diagram shows the example's real operands. Its colours come from recording what the instruction reads and writes,
  and from changing each input in turn. A record is drawn as value:index."""
_SUPPORT = """\
Each cell counts forms, since some instructions have several. Without `target=` a kernel may use them all; with it,
any other form or element type is a compile error that names the limit. The types are on each instruction's page.

The simulator runs a form's NumPy reference. The CPU and CUDA back ends compile its expansion into primitives. Every
form has both, so these three take the same kernels, although only the simulator prints for [TPRINT](TPRINT.md).
The columns for the chips follow Ascend's public interface and have not been checked on an NPU.
The instructions [between devices](../devices.md) are not counted: both chips have them, and CUDA refuses them."""


def link(name: str) -> str:
    return f"[{name}]({name}.md)"


def index() -> Iterator[str]:
    yield from ("# Instruction reference", _INTRODUCTION)
    for family, names in families().items():
        yield f"## {family.capitalize()}"
        yield table(("Name", "Meaning"), ((link(name) + " †" * is_extension(name), _meaning(name)) for name in names))
    yield "## Uses with a name of their own"
    yield table(("Name", "It is"), ((link(name), _linked(variant.call)) for name, variant in VARIANTS.items()))


def _meaning(name: str) -> str:
    if name not in INSTRUCTIONS:
        return (CONTROLS | DEVICE_CALLS)[name].summary
    first, *others = INSTRUCTIONS[name]
    return escaped(first.summary) + f" ({len(others) + 1} forms)" * bool(others)


def support() -> Iterator[str]:
    yield from ("# Targets and back ends", _SUPPORT)
    groups = {
        family: [form for name in names for form in INSTRUCTIONS[name]]
        for family, names in families().items()
        if names[0] in INSTRUCTIONS
    }
    everything = [form for forms in groups.values() for form in forms]
    rows = [(f"[{family}](index.md#{family})", *_counts(forms)) for family, forms in groups.items()]
    yield table(("Family", "sim", "cpu", "cuda", *TARGETS), [*rows, ("all", *_counts(everything))])
    yield "† counts the extensions among them, which the Ascend export rewrites in other instructions."
    yield "## Forms that a chip lacks"
    yield table(
        ("Form", *TARGETS),
        (
            (f"[{form!r}]({form.name}.md)", *("yes" if form.types.get(target) else "no" for target in TARGETS))
            for form in everything
            if not all(form.types.get(target) for target in TARGETS)
        ),
    )


def _counts(forms: list[Form]) -> Iterator[str]:
    yield from [str(len(forms))] * 3
    for target in TARGETS:
        supported = [form for form in forms if form.types.get(target)]
        extensions = sum(form.extension for form in supported)
        yield str(len(supported)) + f" ({extensions} †)" * bool(extensions)


def migration() -> Iterator[str]:
    yield "# Migrating from older PTO"
    yield (
        "These names have no alias. Looking one up in `ptokit.lang`, inside a kernel or outside, raises an error "
        "with the advice below, and mypy rejects it."
    )
    yield "## Removed instructions"
    yield table(("Removed", "Instead"), ((name, _linked(advice)) for name, advice in REMOVED.items()))
    yield "## Only on the Linx core"
    yield "PTO's formal specification has these for another processor. No Ascend chip has them."
    yield table(("Name", "What it does"), ((name, _linked(f"It {text}.")) for name, text in LINX_ONLY.items()))
    yield "## Old spellings"
    yield table(("Old name", "Present name"), ((old, link(new)) for old, new in RENAMED.items()))


def _linked(text: str) -> str:
    return re.sub(r"\w+", lambda word: link(word[0]) if word[0] in INSTRUCTIONS | CONTROLS else word[0], escaped(text))
