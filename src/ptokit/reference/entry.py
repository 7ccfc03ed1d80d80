"""One instruction's entry, as the blocks of a Markdown page. The site and the terminal both show these."""

from collections.abc import Callable, Iterator, Sequence
from inspect import Signature

from ptokit.isa.cpp import signature as cpp_signature
from ptokit.isa.devices import TYPICAL
from ptokit.isa.model import Form
from ptokit.isa.targets import TARGETS
from ptokit.isa.traits import Role
from ptokit.isa.variants import VARIANTS
from ptokit.lang.signatures import CONTROLS, DEVICE_CALLS, signatures_of, spelt_parameters
from ptokit.reference import facts
from ptokit.reference.controls import control_program
from ptokit.reference.devices import cpp_of
from ptokit.reference.example import CODE_WIDTH, output_of, program_of
from ptokit.reference.listing import forms_of
from ptokit.reference.markup import bullets, escaped, fenced, table, wrapped
from ptokit.reference.samples import setup_of

_LISTS: dict[str, Callable[[Form], list[str]]] = {"Constraints": facts.constraints, "Rulings": facts.rulings}


def entry(name: str, figure: Sequence[str] = ()) -> Iterator[str]:
    """`figure` goes after the meaning, or before the forms if there are several."""
    yield f"# {name}"
    if name in CONTROLS:
        signature, summary, notes = CONTROLS[name]
        yield from (fenced("python", _call(name, signature)), escaped(summary))
        yield from _section("## Constraints", notes)
        yield from _example("##", control_program(name))
        return
    if name in DEVICE_CALLS:
        yield from _between_devices(name, figure)
        return
    if name in VARIANTS:
        form, call = VARIANTS[name]
        yield f"{escaped(name)} is no function: it is {escaped(call)}. See also [{form.name}]({form.name}.md)."
    forms = forms_of(name)
    if len(forms) == 1:
        yield from _form(forms[0], "##", figure, set())
        return
    yield "The arguments choose one of these forms:"
    yield "\n".join(f"{number}. {escaped(form.summary)}" for number, form in enumerate(forms, 1))
    yield from figure
    common = set.intersection(*({line for lines in _LISTS.values() for line in lines(form)} for form in forms))
    for title, lines in _LISTS.items():
        yield from _section(f"## {title} of every form", [line for line in lines(forms[0]) if line in common])
    for number, form in enumerate(forms, 1):
        yield f"## Form {number}: {form!r}"
        yield from _form(form, "###", (), common)


def _between_devices(name: str, figure: Sequence[str]) -> Iterator[str]:
    signature, summary, notes = DEVICE_CALLS[name]
    yield from (fenced("python", _call(name, signature)), fenced("cpp", cpp_of(name)))
    yield from (f"{escaped(summary)} See also [Several devices](../devices.md).", *figure)
    if form := TYPICAL.get(name):
        yield table(("Target", "Element types"), facts.type_rows(form))
        cost = form.costs_for({}).on("a2a3")
        each = f"{cost.startup:.0f} cycles and {cost.per_unit:.3f} a byte for each remote chunk"
        yield f"Pipe: {'MTE2 and MTE3' if form.is_staged else 'S'}."
        yield f"Cost: {each if form.is_staged else f'{cost.cycles():.0f} cycles'} ({cost.source})."
    yield from _section("## Constraints", notes)
    yield from _section("## Rulings", form.rulings if form else ())
    yield from _example("##", control_program(name))


def _form(form: Form, level: str, figure: Sequence[str], said: set[str]) -> Iterator[str]:
    setup = setup_of(form)
    yield fenced("python", "\n".join(_call(form.name, python) for python in signatures_of(form)))
    if cpp := cpp_signature(form):
        yield fenced("cpp", wrapped(*cpp, ");", CODE_WIDTH))
    yield escaped(form.summary)
    if form.extension:
        rewritten = any(form.types.get(target) for target in form.types if target)
        export = "so the export rewrites it in other instructions" if rewritten else "and it cannot be exported there"
        yield f"**Extension.** Ascend has no intrinsic for this, {export}."
    yield from figure
    yield table(("Argument", "What it is", "Use"), ((f"`{name}`", *rest) for name, *rest in facts.operand_rows(form)))
    if fields := facts.field_rows(form):
        yield table(("Field", "Values", "Default", "Latched by"), fields)
    if form.operand(form.typed).role is not Role.FIELD:
        yield table(("Target", f"Types of `{form.typed}`"), facts.type_rows(form))
    if form.chip.conversions:
        yield table(("From", *(f"To, on {target}" for target in TARGETS)), facts.conversion_rows(form))
    yield f"Pipe: {facts.pipes(setup)}."
    for title, lines in _LISTS.items():
        yield from _section(f"{level} {title}", [line for line in lines(form) if line not in said])
    yield from _example(level, program_of(setup))


def _call(name: str, signature: Signature) -> str:
    return wrapped(f"pto.{name}(", spelt_parameters(signature, typed=False), ")", CODE_WIDTH)


def _section(heading: str, sentences: Sequence[str]) -> tuple[str, ...]:
    return (heading, bullets(sentences)) if sentences else ()


def _example(level: str, program: str) -> Iterator[str]:
    yield from (f"{level} Example", fenced("python", program))
    printed = output_of(program)
    yield from ("It prints:", fenced("text", printed)) if printed else ("It prints nothing.",)
