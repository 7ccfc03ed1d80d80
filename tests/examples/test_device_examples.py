"""The examples on several devices."""

import runpy

import numpy as np
import pytest
from support import ROOT

import ptokit

RING, TOPK = (runpy.run_path(str(ROOT / "examples" / f"{name}.py")) for name in ("ring_all_reduce", "sharded_topk"))
CHIPS = [pytest.param({"backend": "sim", "target": target}, marks=pytest.mark.slow) for target in ("a5", "a2a3")]
WAYS = [{"backend": "sim"}, {"backend": "cpu"}, *CHIPS]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("devices", "cores", "length"), [(1, 1, 10), (3, 2, 30_001), (3, 1, 2)])
def test_the_ring_sums(way, devices, cores, length):
    x = np.random.default_rng(length).standard_normal((devices, length), np.float32)
    total = RING["all_reduce"](x, cores, **way)
    np.testing.assert_allclose(total[0], x.sum(axis=0, dtype=np.float64), atol=1e-5)
    assert (total == total[0]).all()


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("vocabulary", [3301, 20, 7])
def test_the_top_k_of_the_shards_is_that_of_the_whole(way, vocabulary):
    rng = np.random.default_rng(vocabulary)
    logits = rng.integers(-3, 3, (3, vocabulary)).astype(np.float32)
    logits[0, rng.integers(0, vocabulary, 5)] = np.nan
    logits[1] = rng.choice([0.0, -0.0, -np.inf], vocabulary)
    values, tokens = TOPK["sharded_topk"](logits, 7, devices=3, cores=2, **way)
    stable = np.argsort(-np.nan_to_num(logits, nan=9, neginf=-9), kind="stable")[:, :7]
    whole = ptokit.topk(logits, 7)
    for device in range(3):
        np.testing.assert_array_equal(tokens[device], stable)
        np.testing.assert_array_equal(tokens[device], whole.indices)
        assert values[device].tobytes() == whole.values.tobytes()


@pytest.mark.slow
@pytest.mark.parametrize("target", ["a5", "a2a3"])
def test_they_are_exported_with_their_peers_addresses(tmp_path, target):
    x = np.random.default_rng(0).standard_normal((3, 500), np.float32)
    RING["ring_all_reduce_kernel"].export(tmp_path, *RING["arguments"](x), devices=3, target=target)
    TOPK["sharded_topk_kernel"].export(tmp_path, *TOPK["arguments"](x, 7, 3), devices=3, target=target)
    source = (tmp_path / "ring_all_reduce.cpp").read_text("utf-8")
    assert "comm::TPUT<AtomicType::AtomicAdd>(" in source and "on_device(x, x_peers, " in source
    assert source.index("pipe_barrier(PIPE_ALL)") < source.index("comm::TNOTIFY(")
    header = (tmp_path / "sharded_topk.hpp").read_text("utf-8")
    assert "void* offered_values_peers" in header and "logits_peers" not in header
