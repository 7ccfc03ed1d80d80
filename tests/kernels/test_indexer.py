import ml_dtypes
import numpy as np
import pytest

from ptokit.kernels import indexer


def inputs(dtype, tokens, heads, depth, keys):
    random = np.random.default_rng(0)
    quantised = (random.integers(-128, 128, shape).astype(dtype) for shape in ((tokens, heads, depth), (keys, depth)))
    return *quantised, *(
        random.standard_normal(shape, np.float32) for shape in ((tokens, heads), (tokens, heads), keys)
    )


@pytest.mark.parametrize(("backend", "target"), [("sim", "a5"), ("cpu", None)])
@pytest.mark.parametrize(("dtype", "sizes"), [(np.int8, (3, 64, 128, 300)), (ml_dtypes.float8_e4m3fn, (2, 5, 40, 129))])
def test_scores_follow_the_formula(backend, target, dtype, sizes):
    arrays = inputs(dtype, *sizes)
    queries, keys, weights, query_scales, key_scales = (array.astype(np.float64) for array in arrays)
    terms = np.einsum("th,th,ths,s->ths", weights, query_scales, np.maximum(queries @ keys.T, 0), key_scales)
    scores = indexer.scores(*arrays, backend=backend, target=target, cores=2)
    assert (np.abs(scores - terms.sum(axis=1)) <= 1e-5 * np.abs(terms).sum(axis=1)).all()


def test_bad_input_names_the_cause():
    queries, keys, weights, query_scales, key_scales = inputs(np.int8, 2, 4, 8, 6)
    with pytest.raises(TypeError, match="keys is int16"):
        indexer.scores(queries, keys.astype(np.int16), weights, query_scales, key_scales)
    with pytest.raises(ValueError, match=r"not \(2, 4, 8\) and \(8, 6\)"):
        indexer.scores(queries, keys.T, weights, query_scales, key_scales)
    with pytest.raises(ValueError, match=r"key_scales must have shape \(6,\)"):
        indexer.scores(queries, keys, weights, query_scales, key_scales[1:])


@pytest.mark.parametrize(
    ("launch", "keys", "k"),
    [
        pytest.param({}, 2500, 40, marks=pytest.mark.slow),
        ({"backend": "sim", "target": "a5"}, 5, 7),
        pytest.param({"backend": "sim", "target": "a2a3"}, 3200, 2048, marks=pytest.mark.slow),
    ],
)
def test_one_kernel_gives_the_best_keys_and_the_first_of_ties(launch, keys, k):
    queries, some, weights, query_scales, _ = inputs(np.int8, 3, 4, 32, 100)
    arrays = queries, some[np.arange(keys) % 100], weights, query_scales, np.ones(keys, np.float32)
    expected = np.full((3, k), -1)
    expected[:, :keys] = np.argsort(-indexer.scores(*arrays), kind="stable")[:, :k]
    assert np.array_equal(indexer.top_keys(*arrays, k, cores=2, **launch), expected)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["a2a3", "a5"])
def test_it_exports_with_its_top_k(target, tmp_path):
    arguments = np.empty((2, 20), np.int32), *indexer.arguments(*inputs(np.int8, 2, 64, 128, 200)), 20
    indexer.top_keys_kernel.export(tmp_path, *arguments, target=target, cores=2)
    cube, vector = (tmp_path / "top_keys.cpp").read_text(encoding="utf-8").split("#ifdef __DAV_VEC__")
    assert "TMATMUL(" in cube and "TSORT32(" in vector


def test_k_has_a_limit():
    with pytest.raises(ValueError, match="k must be from 1 to 2048, not 0"):
        indexer.top_keys(*inputs(np.int8, 2, 4, 8, 6), 0)


def test_tensors_give_tensors():
    torch, arrays = pytest.importorskip("torch"), inputs(np.int8, 3, 4, 32, 5)
    tensors = list(map(torch.from_numpy, arrays))
    scores = indexer.scores(*tensors, backend="sim")
    assert torch.equal(scores, torch.from_numpy(indexer.scores(*arrays, backend="sim")))
    assert torch.equal(indexer.top_keys(*tensors, 2, backend="sim"), scores.topk(2).indices.int())
