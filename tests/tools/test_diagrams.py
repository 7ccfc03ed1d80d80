import dataclasses
from xml.etree import ElementTree

import pytest
from reference_site.diagram import panel_of, svg_of

from ptokit.isa import INSTRUCTIONS
from ptokit.isa.model import Kind
from ptokit.isa.traits import Role
from ptokit.reference.recording import record
from ptokit.reference.samples import setup_of


def panel(name):
    return panel_of(setup_of(INSTRUCTIONS[name][0]))


def marked(grids, kind):
    """The positions of one class of cell, by operand."""
    found = {
        grid.label: [(r, c) for r, row in enumerate(grid.classes) for c, kinds in enumerate(row) if kind in kinds]
        for grid in grids
    }
    return {label: cells for label, cells in found.items() if cells}


@pytest.mark.parametrize(("name", "inputs"), [("TMULA", ["dst", "src0", "src1"]), ("TMUL", ["src0", "src1"])])
def test_a_destination_is_an_input_only_if_it_is_read(name, inputs):
    drawn = panel(name)
    assert [grid.label for grid in drawn.inputs] == inputs
    assert marked(drawn.inputs, "c") == dict.fromkeys(inputs, marked(drawn.outputs, "o")["dst"])


def test_a_product_depends_on_a_row_and_a_column():
    drawn = panel("TMATMUL")
    ((row, col),) = marked(drawn.outputs, "o")["dst"]
    assert marked(drawn.inputs, "c") == {"a": [(row, k) for k in range(3)], "b": [(k, col) for k in range(3)]}


def test_a_scalar_is_a_cause_and_a_window_is_all_that_is_read():
    assert "scalar" in marked(panel("TADDS").inputs, "c")
    source = panel("TEXTRACT").inputs[0]
    assert [[kind != "k" for kind in row] for row in source.classes] == [[0, 0, 0, 0], [0, 0, 1, 1], [0, 0, 1, 1]]


def test_a_diagram_follows_the_reference_and_not_the_summary():
    (add,) = INSTRUCTIONS["TADD"]
    copy = dataclasses.replace(add, reference=lambda dst, src0, src1: dst.write(src0.read()))
    drawn = panel_of(setup_of(copy))
    assert drawn.outputs[0].texts == drawn.inputs[0].texts
    assert list(marked(drawn.inputs, "k")) == ["src1"]


def test_references_use_their_operands_as_declared():
    for form in (form for forms in INSTRUCTIONS.values() for form in forms):
        setup = setup_of(form)
        recorded = record(setup)
        for operand in form.operands:
            if operand.kind is not Kind.SCALAR and len(setup.samples) == len(setup.buffers):
                data = recorded[operand.name]
                assert data.was_written.any() == (operand.access.writes and operand.role is not Role.SCRATCH), (
                    form,
                    operand.name,
                )
                assert data.was_read.any() <= operand.access.reads, (form, operand.name)


def test_the_svg_is_well_formed_and_holds_the_results():
    image = ElementTree.fromstring(svg_of([setup_of(INSTRUCTIONS["TROWSUM"][0])]))
    numbers = [int(text.text) for text in image.find("{*}g")]
    assert numbers[8:] == [sum(numbers[:4]), sum(numbers[4:8])]
