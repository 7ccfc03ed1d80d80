import pytest

from ptokit.cli import main
from ptokit.lang.intrinsics import INTRINSICS

pytestmark = [pytest.mark.dependency, pytest.mark.files]


@pytest.fixture
def run(capsys):
    """The exit status, and the words of both streams."""
    return lambda *arguments: (main(["isa", *arguments]), " ".join("".join(capsys.readouterr()).split()))


def test_no_name_lists_them_all(run):
    code, text = run()
    assert code == 0
    assert set(INTRINSICS) <= set(text.replace("†", "").split())


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("TMULA", ["dst[r, c] = src0[r, c] * src1[r, c] + dst[r, c].", "updated in place", "pto.TSTORE(dst_gm, dst)"]),
        ("thistogram", ["The counts are cumulative", "a2a3 not available"]),
        ("pto.TSHL", ["src0[r, c] << src1[r, c]"]),
        ("TOR", ["src0[r, c] | src1[r, c]"]),
        ("TQUANT_DN", ["it is TQUANT with axis=0", "axis=0)"]),
        ("tquant_hif4", ["it is TQUANT with alg=pto.MxQuantAlg.Hif4"]),
        ("TMATMUL_MX_HIF4", ["it is TMATMUL_MX on tiles of pto.hifloat4x2"]),
        ("SET_FLAG", ["pto.set_flag(source, target, flag)"]),
    ],
)
def test_an_entry(name, phrases, run):
    code, text = run(name)
    assert code == 0
    assert all(phrase in text for phrase in phrases), text


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("THISTGRAM", "did you mean THISTOGRAM"),
        ("TADDC", "write TADD, then TADD"),
        ("taddreluconv", "write TADD, TRELU, then TCVT"),
        ("TCAST", "write TCVT instead"),
        ("GMOV", "belongs to the Linx core"),
        ("[/bold]", "no instruction is named '[/bold]'"),
        ("", "lists them all"),
    ],
)
def test_another_name_fails_with_advice(name, advice, run):
    code, text = run(name)
    assert code != 0
    assert advice in text
