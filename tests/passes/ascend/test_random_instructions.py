"""Random automatic kernels, of odd shapes and all types, give the same bits with no target and on each chip.

The simulator checks every run, so the padding, the temporaries and the events are held to its rules too.
"""

import re

import pytest
from support.random_kernels import FORMS, random_kernel

from ptokit import KernelError, ir
from ptokit.backends.sim import NO_LIMIT
from ptokit.dtypes import ELEMENT_TYPES, F64
from ptokit.isa.families import block_quantise, layouts, philox
from ptokit.isa.model import Kind

TYPES = [dtype for dtype in ELEMENT_TYPES if dtype != F64]
# What the guide to exporting says is refused.
REFUSED = re.compile(
    "float64|the scalar unit has no float8|has no T(DE)?QUANT|TDEQUANT on|"
    "TPARTARG... on|TCONCAT on|T(FMA|MADD) .* not bfloat16|"
    "CAST_HALF_UP|CAST_ODD|only to nearest even|atomic|a table's strides|MGATHER_CAS|exhausted=True|spreads rows only|"
    "do not fit|has room for"
)
# Nothing is rewritten for these, and their own tests hold them to the chip's shapes.
ONLY_AS_THE_CHIP_HAS_THEM = [form for family in (block_quantise, layouts, philox) for form in family.FORMS]
VECTOR_FORMS = [
    form
    for form in FORMS
    if form.name != "TPRINT"
    and form not in ONLY_AS_THE_CHIP_HAS_THEM
    and all(ir.TileType.Vec in operand.locations for operand in form.operands if operand.kind is Kind.TILE)
]
# Powers and products of 64-bit integers are loops of long sequences, and take the simulator seconds.
QUICK = [at for at in range(3, len(VECTOR_FORMS), 8) if not re.search("POW|PROD", VECTOR_FORMS[at].name)]


def compare(number):
    """Each form has its turn, and each turn another type. Returns how many chips accepted the kernel."""
    turn, at = divmod(number, len(VECTOR_FORMS))
    case = random_kernel(number, None, [VECTOR_FORMS[at]], [TYPES[(at + turn) % len(TYPES)]])
    if "TileType." in case.source:  # A move has been drawn between the cube's buffers.
        return 0
    expected, accepted = case.run("sim"), 0
    for target in ("a5", "a2a3"):
        results = case.arguments()
        try:
            case.kernel.run(*results, backend="sim", target=target, cores=case.cores, step_limit=NO_LIMIT)
        except KernelError as error:
            assert REFUSED.search(error.message), f"{error}\n{case.source}"
        else:
            assert not case.differences(expected, results), f"{target}\n{case.source}"
            accepted += 1
    return accepted


@pytest.mark.slow
def test_some_forms():
    assert sum(map(compare, QUICK)) > len(QUICK)


@pytest.mark.slow
@pytest.mark.parametrize("turn", range(2))
def test_every_form(turn):
    numbers = range(turn * len(VECTOR_FORMS), (turn + 1) * len(VECTOR_FORMS))
    assert sum(map(compare, numbers)) > len(numbers)
