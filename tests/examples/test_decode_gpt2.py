import runpy

import pytest
from support import ROOT


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_the_real_model(capsys):
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    runpy.run_path(str(ROOT / "examples" / "decode_gpt2.py"))["main"](
        ["Once upon", "--tokens", "3", "--backend", "eager"]
    )
    output = capsys.readouterr().out
    assert output.startswith("Once upon") and "gives the same tokens" in output
