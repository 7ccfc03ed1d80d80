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
