import runpy

import numpy as np
import pytest
from support import ROOT


@pytest.fixture
def main():
    pytest.importorskip("torch")
    pytest.importorskip("safetensors")
    return runpy.run_path(str(ROOT / "examples" / "prune_embeddings.py"))["main"]


@pytest.mark.slow
def test_a_made_up_matrix(main, tmp_path, capsys):
    from safetensors.numpy import save_file

    weights = np.float32([[-8, 1, 7, 2], [3, -4, 6, -5]])
    save_file({"transformer.wte.weight": weights}, tmp_path / "small.safetensors")
    main(["--weights", str(tmp_path / "small.safetensors"), "--sparsity", "0.75", "-k", "2"])
    output = capsys.readouterr().out
    assert "threshold 6.000000 prunes 6 weights" in output and "columns [0, 2]" in output


@pytest.mark.slow
def test_the_real_model(main, capsys):
    pytest.importorskip("huggingface_hub")
    main([])
    output = capsys.readouterr().out
    assert "50257 x 768" in output and "agree with torch" in output
