import ml_dtypes
import numpy as np
import pytest

import ptokit.lang as pto
from ptokit.kernels.attention import arguments, attention, attention_kernel

TOLERANCES = {np.float32: 1e-5, np.float16: 2e-3, ml_dtypes.bfloat16: 2e-2}


def inputs(dtype, leading, queries, keys, depth, width):
    random = np.random.default_rng(0)
    sides = ((queries, depth), (keys, depth), (keys, width))
    return [random.standard_normal((*leading, *each), np.float32).astype(dtype) for each in sides]


def by_formula(query, key, value, is_causal=False, scale=None):
    query, key, value = (array.astype(np.float64) for array in (query, key, value))
    scores = query @ key.swapaxes(-1, -2) * (scale or query.shape[-1] ** -0.5)
    if is_causal:
        scores[..., ~np.tri(*scores.shape[-2:], dtype=bool)] = -np.inf
    terms = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return terms / terms.sum(axis=-1, keepdims=True) @ value


def assert_close(result, expected, dtype):
    assert result.dtype == dtype
    np.testing.assert_allclose(result.astype(np.float64), expected, atol=TOLERANCES[dtype], rtol=TOLERANCES[dtype])


@pytest.mark.parametrize(
    ("dtype", "is_causal", "sizes"),
    [
        (np.float32, False, ((2, 3), 70, 150, 40, 24)),
        (np.float16, True, ((), 257, 140, 128, 128)),
        (ml_dtypes.bfloat16, True, ((2,), 1, 33, 64, 64)),
    ],
)
def test_the_cpu_follows_the_formula(dtype, is_causal, sizes):
    arrays = inputs(dtype, *sizes)
    assert_close(attention(*arrays, is_causal=is_causal), by_formula(*arrays, is_causal), dtype)


def on_a_chip(target, dtype, is_causal, sizes):
    arrays = inputs(dtype, *sizes)
    result = attention(*arrays, is_causal=is_causal, backend="sim", target=target, cores=2)
    assert_close(result, by_formula(*arrays, is_causal), dtype)
    assert result.tobytes() == attention(*arrays, is_causal=is_causal, backend="sim").tobytes()


@pytest.mark.parametrize("target", ["a2a3", pytest.param("a5", marks=pytest.mark.slow)])
def test_both_chips_give_the_bits_of_the_unsplit_kernel(target):
    on_a_chip(target, np.float16, True, ((), 261, 270, 128, 16))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "dtype", "depth", "width"),
    [
        ("a2a3", ml_dtypes.bfloat16, 128, 128),
        ("a5", ml_dtypes.bfloat16, 5, 200),
        ("a2a3", np.float32, 64, 64),
        ("a5", np.float32, 128, 128),
        ("a2a3", np.float32, 512, 512),
        ("a2a3", np.float16, 300, 1),
    ],
)
def test_every_type_and_width_fits_the_chips(target, dtype, depth, width):
    on_a_chip(target, dtype, False, ((2,), 67, 530 if depth < 200 else 100, depth, width))


@pytest.mark.slow
def test_pipelining_halves_the_modelled_time(monkeypatch):
    def cycles():
        given = arguments(*inputs(np.float16, (), 128, 8192, 128, 128))
        return pto.kernel(attention_kernel.function).profile(*given, target="a2a3", checks=False).cycles

    pipelined = cycles()
    monkeypatch.setattr("ptokit.passes.ascend.groups.LONGEST_LAG", 0)
    assert pipelined < 0.5 * cycles()


@pytest.mark.slow
@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("is_causal", [False, True])
def test_it_agrees_with_torch(dtype, is_causal):
    torch = pytest.importorskip("torch")
    query, key, value = inputs(dtype, (2, 4), 150, 200, 64, 48)
    arrays = query, key[:, :2], value[:, :2]
    tensors = [torch.from_numpy(array.astype(np.float32)).to(getattr(torch, array.dtype.name)) for array in arrays]
    options = {"is_causal": is_causal, "scale": 0.2}
    expected = torch.nn.functional.scaled_dot_product_attention(*tensors, **options, enable_gqa=True)
    assert_close(attention(*arrays, **options), expected.double().numpy(), dtype)
    torch.testing.assert_close(attention(*tensors, **options), expected, atol=TOLERANCES[dtype], rtol=TOLERANCES[dtype])


@pytest.mark.slow
@pytest.mark.filterwarnings("error:Dynamo")
def test_torch_compile_calls_it_between_graphs():
    torch, arrays = pytest.importorskip("torch"), inputs(np.float32, (), 3, 4, 40, 24)
    doubled = torch.compile(lambda *tensors: 2 * attention(*tensors), backend="eager")
    assert_close(doubled(*map(torch.from_numpy, arrays)).numpy(), 2 * by_formula(*arrays), np.float32)


def test_a_tensor_that_needs_a_gradient_is_refused():
    query, key, value = map(pytest.importorskip("torch").from_numpy, inputs(np.float32, (), 3, 4, 40, 24))
    with pytest.raises(TypeError, match="key requires a gradient"):
        attention(query, key.requires_grad_(), value)


def test_a_row_of_scores_that_are_all_minus_infinity_gives_zeros_and_one_with_nan_gives_nan():
    query, key, value = inputs(np.float32, (), 3, 300, 40, 24)
    query[:2, 0], key = (-np.inf, np.nan), np.abs(key)
    expected = [np.zeros(24), np.full(24, np.nan), *by_formula(query[2:], key, value)]
    assert_close(attention(query, key, value), expected, np.float32)


def test_scores_far_apart_or_infinite_keep_their_weights():
    query, key, value = inputs(np.float32, (), 3, 300, 40, 24)
    query, key[:200, 0] = np.abs(query) * 100, -np.inf
    assert_close(attention(query, key, value), by_formula(query, key[200:], value[200:]), np.float32)


def test_no_keys_give_zeros_and_no_queries_nothing():
    query, key, value = inputs(np.float32, (2,), 3, 0, 8, 5)
    assert np.array_equal(attention(query, key, value), np.zeros((2, 3, 5)))
    assert attention(key, query, query).shape == (2, 0, 8)


def test_bad_input_names_the_cause():
    query, key, value = inputs(np.float32, (1, 3), 4, 6, 8, 8)
    for error, cause, arrays in [
        (TypeError, "key is float64", (query, [1.0], value)),
        (TypeError, "key carries a mask", (query, np.ma.masked_less(key, 0), value)),
        (TypeError, "value is float16", (query, key, value.astype(np.float16))),
        (ValueError, r"key is \(3, 6, 8\)", (query, key[0], value)),
        (ValueError, "value has 0", (query, key, value[..., :0])),
        (ValueError, "differ only in their last axis", (query, key, value[:, :, 1:])),
        (ValueError, "same batch and features", (query, key[..., 1:], value)),
        (ValueError, "3 heads are not a multiple of key's 2", (query, key[:, :2], value[:, :2])),
    ]:
        with pytest.raises(error, match=cause):
            attention(*arrays)
    for option in ("is_causal", "scale", "dropout_p"):
        with pytest.raises(TypeError, match=option):
            attention(query[:, :, :0], key, value, **{option: "0"})
