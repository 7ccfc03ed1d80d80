"""The committed pages: every example is run from the very text that a reader sees."""

import re
import runpy

import numpy as np
import pytest
from support import ROOT

from ptokit.isa import INSTRUCTIONS
from ptokit.isa.removed import REMOVED, RENAMED
from ptokit.isa.variants import VARIANTS
from ptokit.lang.intrinsics import INTRINSICS
from ptokit.lang.signatures import CONTROLS, DEVICE_CALLS
from ptokit.reference.listing import forms_of
from ptokit.reference.recording import record
from ptokit.reference.samples import setup_of

DOCS = ROOT / "docs"
EXAMPLE = re.compile(r"```python\n(import [^`]*)```\n\nIt prints(?: nothing\.|:\n\n```text\n([^`]*)```)")
ON_CPU = ("TMULA", "TEXP", "TCMP", "TROWARGMAX", "MSCATTER", "TMATMUL_BIAS", "TINSERT", "TGATHER", "TSORT32", "SYNCALL")


def page(name):
    return (DOCS / "reference" / f"{name}.md").read_text("utf-8")


@pytest.fixture
def run(tmp_path_factory, capsys):
    def checked(program, shown):
        path = tmp_path_factory.mktemp("example") / "example.py"
        path.write_text(program, "utf-8")
        names = runpy.run_path(str(path))
        assert capsys.readouterr().out == shown
        return names

    return checked


@pytest.mark.sampled
@pytest.mark.parametrize("name", [*INTRINSICS, *VARIANTS, *DEVICE_CALLS])
def test_each_form_has_an_example_that_prints_what_is_shown_and_drawn(name, run):
    forms = [None] if name in CONTROLS | DEVICE_CALLS else forms_of(name)
    for form, (program, shown) in zip(forms, EXAMPLE.findall(page(name)), strict=True):
        assert f"pto.{form.name if form else name}(" in program
        names = run(program, shown)
        for operand, data in record(setup_of(form)).items() if form else ():
            stored = names[operand].view(data.dtype) if data.was_written.any() else data.values
            np.testing.assert_array_equal(stored[data.was_written], data.values[data.was_written])


@pytest.mark.parametrize("name", ON_CPU)
def test_examples_print_the_same_on_the_cpu(name, run):
    for program, shown in EXAMPLE.findall(page(name)):
        assert 'backend="sim"' in program
        run(program.replace('backend="sim"', 'backend="cpu"'), shown)


@pytest.mark.parametrize("guide", ["index.md", "formats.md"])
def test_a_guides_example(guide, run):
    ((program, shown),) = EXAMPLE.findall((DOCS / guide).read_text("utf-8"))
    run(program, shown)


def test_an_example_names_only_its_own_operands_and_options():
    for form in (form for forms in INSTRUCTIONS.values() for form in forms):
        assert form.example.keys() <= {part.name for part in form.parts}, form


def test_every_name_is_listed():
    assert all(f"[{name}]({name}.md)" in page("index") for name in (*INTRINSICS, *DEVICE_CALLS))
    assert all(f"[{name}]({name}.md)" in page("index") and f"diagrams/{name}.svg" in page(name) for name in VARIANTS)
    assert all(f"| {name} |" in page("migration") for name in (*REMOVED, *RENAMED))


def test_a_page_gives_the_pipe_of_each_path_and_what_a_chip_lacks():
    assert re.search(r"Pipe: MTE3 for Vec or Mat; FIX for Acc\.", page("TSTORE"))
    assert "Pipe: FIX." in page("TSTORE_FP")
    assert "| a2a3 | not available |" in page("THISTOGRAM")
    assert re.search(r"THISTOGRAM.* \| no \| yes \|", page("support"))
    assert "**Extension.**" in page("TSCAN")
    assert "**Extension.**" not in page("TADD")
