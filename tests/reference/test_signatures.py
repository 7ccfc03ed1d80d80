import inspect
import pydoc
import re
import subprocess
import sys

import pytest
from support import ROOT

import ptokit.lang as pto
from ptokit.dtypes import F32
from ptokit.ir import Tensor, Tile
from ptokit.isa import INSTRUCTIONS
from ptokit.isa.binding import bind
from ptokit.isa.conv_tiles import ConvOperand
from ptokit.isa.model import Kind
from ptokit.lang.intrinsics import INTRINSICS
from ptokit.lang.signatures import CONTROLS, signatures_of
from ptokit.reference.samples import setup_of

TYPED_KERNEL = """\
import numpy as np
import ptokit.lang as pto

def body(a: pto.Tile, b: pto.Tile, x: pto.Tensor) -> int:
    loaded: pto.Event = pto.TLOAD(a, x[0:4])
    pto.TADDS(a, a, np.float32(1), wait=[loaded, None])
    pto.TCMPS(b, a, 1, pto.CmpMode.GT)
    pto.TCMPS(b, a, a, mode=pto.CmpMode.GT)
    pto.TSELS(a, b, a, b, 0.5)
    pto.TXOR(a, a, a, tmp=b)
    pto.set_flag(pto.Pipe.V, pto.Pipe.MTE3, 0)
    pto.TADDC(a, a, a, a)  # attr-defined
    pto.TAD(a, a, a)  # attr-defined
    pto.TADD(a, a, 1)  # arg-type
    pto.TSTORE(a, a)  # call-overload
    pto.TCMP(b, a, a)  # call-arg
    pto.TSLL(a, a, 1.5)  # arg-type
    t: pto.Tile = pto.exp(1 - pto.load(x.T[0:4], (4, 64)) / a.sum(axis=1))[:, :8] @ b.T
    chosen: pto.Mask = (t > 0) & ~(t == a)
    pto.store(x.reshape(-1, 8), pto.where(chosen, t, 0.0)[chosen].astype(np.float16))
    t = t > 0  # assignment
    pto.exp(chosen)  # arg-type
    pto.store(x, t << 0.5)  # arg-type
    t.mean(1)  # attr-defined
    return pto.core_id() * pto.core_count()
"""


@pytest.mark.slow
def test_mypy_accepts_right_calls_and_rejects_wrong_ones(tmp_path):
    (tmp_path / "typed.py").write_text(TYPED_KERNEL)
    command = [sys.executable, "-m", "mypy", "--strict", tmp_path / "typed.py"]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout
    lines = enumerate(TYPED_KERNEL.splitlines(), 1)
    expected = [(str(number), line.partition("# ")[2]) for number, line in lines if "#" in line]
    assert re.findall(r"typed\.py:(\d+): error: .*\[([\w-]+)\]$", report, re.MULTILINE) == expected, report


def test_help_lists_every_form():
    text = pydoc.plain(pydoc.render_doc(pto.TDIVS))
    assert "TDIVS(dst, src, scalar, *, wait=None)" in text
    assert "dst[r, c] = scalar / src[r, c]." in text
    assert "How many cores" in pydoc.plain(pydoc.render_doc(pto.core_count))


def test_inspect_sees_operands_and_defaults():
    parameters = inspect.signature(pto.TCVT).parameters
    assert list(parameters) == ["dst", "src", "mode", "saturation", "tmp", "wait"]
    assert parameters["dst"].annotation is pto.Tile
    assert parameters["mode"].default is pto.RoundMode.CAST_NONE


@pytest.mark.parametrize("name", sorted(set(INTRINSICS) - set(INSTRUCTIONS)))
def test_a_control_has_the_parameters_that_the_compiler_takes(name):
    assert list(CONTROLS[name].signature.parameters) == list(inspect.signature(INTRINSICS[name].emit).parameters)[1:]


def test_the_compiler_takes_each_signature_as_its_own_form():
    for forms in INSTRUCTIONS.values():
        for form in forms:
            setup = setup_of(form)
            values = {option.name: option.default for option in form.options} | setup.scalars | setup.options
            for name, sample in setup.buffers.items():
                is_view = sample.operand.kind is Kind.VIEW
                values[name] = Tensor(name, sample.elements.dtype, 2, 0).whole() if is_view else sample.tile()
            values["tmp"] = next(iter(setup.samples)).tile(pto.TileType.Vec) if form.takes_tmp else None
            for carrier in (part for part in form.written_operands if part.kind in (Kind.ARRAY, Kind.CONV_TILE)):
                carried = {part.name: values[part.name] for part in form.operands if part.within == carrier.name}
                tile = values.get(carrier.name) or Tile(F32, (1, 8))
                values[carrier.name] = (
                    ConvOperand(tile, carried) if carrier.kind is Kind.CONV_TILE else [*carried.values()]
                )
            for signature in signatures_of(form):
                parameters = signature.parameters.values()
                positional = [values[each.name] for each in parameters if each.kind is not each.KEYWORD_ONLY]
                assert bind(forms, positional, {}, None)[0] is form
