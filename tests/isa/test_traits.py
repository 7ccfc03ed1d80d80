"""Traits are true of the instructions that declare them, and nothing outside `isa` goes by an instruction's name."""

import ast
import re

import numpy as np
import pytest
from support import ROOT

from ptokit import ir
from ptokit.dtypes import I32, I64, U32
from ptokit.isa import INSTRUCTIONS
from ptokit.isa.model import Kind
from ptokit.isa.traits import Trait
from ptokit.reference.recording import record
from ptokit.reference.samples import setup_of

FORMS = [form for forms in INSTRUCTIONS.values() for form in forms]
PACKAGE = ROOT / "src" / "ptokit"
FORM_NAME = re.compile(r"(.*\.)?\w*form\.name")
# The one place that matches a rewrite to the instruction that it is for.
ALLOWED = {("passes/ascend/sequence.py", "form.name == subject")}


def is_instruction(node):
    return isinstance(node, ast.Constant) and node.value in INSTRUCTIONS


def readings_of_names(source):
    """The expressions that compare or take apart an instruction's name, or that list several names."""
    tree = ast.parse(source)
    aliases = {
        target.id
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign)
        for target, value in zip(
            getattr(node.targets[0], "elts", node.targets), getattr(node.value, "elts", [node.value]), strict=False
        )
        if isinstance(target, ast.Name) and FORM_NAME.fullmatch(ast.unparse(value))
    }

    def is_name(node):
        return ast.unparse(node) in aliases or FORM_NAME.fullmatch(ast.unparse(node))

    for node in ast.walk(tree):
        match node:
            case ast.Compare(left=left, comparators=[right]) if not ast.unparse(right).startswith("str("):
                found = any(is_instruction(side) or is_name(side) for side in (left, right))
            case ast.Call(func=ast.Attribute(attr="startswith" | "endswith" | "removesuffix", value=value)):
                found = is_name(value)
            case ast.Call(func=ast.Attribute(attr="match" | "fullmatch" | "search" | "get"), args=arguments):
                found = any(map(is_name, arguments))
            case ast.Subscript(value=value, slice=index):
                found = is_name(value) or (is_name(index) and ast.unparse(value) != "INSTRUCTIONS")
            case ast.MatchValue(value=value):
                found = is_instruction(value)
            case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items) | ast.Call(args=items):
                found = sum(map(is_instruction, items)) > 1
            case ast.Attribute(attr="family", value=value):
                found = ast.unparse(value).endswith("form")
            case _:
                found = False
        if found:
            yield ast.unparse(node)


@pytest.mark.parametrize(
    "source",
    [
        '"ARG" in form.name',
        'call.form.name.startswith("TROW")',
        'name = form.name\nname.endswith("S")',
        "form.name[1:]",
        "SAME.get(form.name)",
        "PATTERN.fullmatch(form.name)",
        'MOVES = ("TMOV", "TINSERT")',
        'replaces("TSLL", "TSRL")',
        'match name:\n case "TCMP": pass',
        'form.family == "reduce"',
    ],
)
def test_the_search_finds_each_way_of_reading_a_name(source):
    assert list(readings_of_names(source))


def test_no_pass_back_end_or_page_reads_meaning_from_a_name():
    paths = [path for part in ("ir", "passes", "backends", "reference") for path in (PACKAGE / part).rglob("*.py")]
    found = {
        (path.relative_to(PACKAGE).as_posix(), text)
        for path in paths
        if re.search(r"form\.(name|family)|\"[TM][A-Z]{2}", source := path.read_text("utf-8"))
        for text in readings_of_names(source)
    }
    assert found == ALLOWED


def result_with(form, change):
    """What the form's example writes to dst, once `change` has been applied to each tile's cells."""
    setup = setup_of(form)
    buffers = {name: sample._replace(cells=change(sample.cells)) for name, sample in setup.buffers.items()}
    return record(setup._replace(buffers=buffers))["dst"].values


def elementwise_with(trait):
    return [form for form in FORMS if trait in form.traits and all(part.spread for part in form.operands[1:])]


@pytest.mark.parametrize("form", elementwise_with(Trait.SIGN_BLIND), ids=repr)
def test_a_sign_blind_form_gives_the_same_bits_unsigned(form):
    signed = result_with(form, lambda cells: cells.astype(I32))
    unsigned = result_with(form, lambda cells: cells.astype(I32).view(U32))
    assert signed.any()
    np.testing.assert_array_equal(signed.view(U32), unsigned)


@pytest.mark.parametrize("form", elementwise_with(Trait.TRANSPOSABLE), ids=repr)
def test_a_transposable_form_commutes_with_transposing(form):
    np.testing.assert_array_equal(result_with(form, np.transpose), result_with(form, np.array).T)


# The IR folds no division, so the tests of the rewrites cover those.
@pytest.mark.parametrize(
    "form", [form for form in FORMS if form.on_scalars and Trait.INEXACT_ON_CHIP not in form.traits], ids=repr
)
def test_the_scalar_meaning_is_the_references(form):
    setup, result = setup_of(form), result_with(form, lambda cells: cells.astype(I64))
    for at in np.ndindex(result.shape):
        values = (
            setup.scalars[part.name] if part.kind is Kind.SCALAR else setup.buffers[part.name].cells[at]
            for part in form.operands[1:]
        )
        assert form.on_scalars(*(ir.const(int(value), I64) for value in values)).value == result[at]
