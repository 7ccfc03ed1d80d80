import pytest
import typer
from typer.testing import CliRunner

from ptokit.cli.isa import isa
from ptokit.lang.intrinsics import INTRINSICS


def run(*arguments):
    """The exit code and the output's words, without any frame."""
    app = typer.Typer(add_completion=False)
    app.command()(isa)
    result = CliRunner().invoke(app, arguments)
    return result.exit_code, " ".join(result.output.replace("│", " ").split())


def test_no_name_lists_them_all():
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
        ("SET_FLAG", ["pto.set_flag(source, target, flag)"]),
    ],
)
def test_an_entry(name, phrases):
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
        ("TRANDOM", "left for later"),
        ("[/bold]", "no instruction is named '[/bold]'"),
        ("", "lists them all"),
    ],
)
def test_another_name_fails_with_advice(name, advice):
    code, text = run(name)
    assert code != 0
    assert advice in text
