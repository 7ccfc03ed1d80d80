"""ptokit.torch against torch itself: the samples that torch tests its own functions with, and what those leave out."""

import warnings

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import ptokit.torch as pt  # noqa: E402

NAMES = ["topk", "kthvalue", "median", "nanmedian", "sort", "argsort", "msort", "quantile", "nanquantile"]
slow = pytest.mark.slow


def parts(result):
    return tuple(result) if isinstance(result, tuple) else (result,)


def assert_alike(name, ours, theirs):
    """Only a quantile is computed, and so only its last bit may differ."""
    assert type(ours) is type(theirs)
    exact = {} if name.endswith("quantile") else {"rtol": 0, "atol": 0}
    torch.testing.assert_close(parts(ours), parts(theirs), equal_nan=True, **exact)


@pytest.fixture(scope="module")
def op_infos():
    pytest.importorskip("expecttest")
    from torch.testing._internal.common_methods_invocations import op_db

    return {info.name: info for info in op_db if info.name in NAMES}


def with_our_ties(name, sample, ours, theirs):
    """torch's result with our indices, once those are seen to be distinct and to point at equal elements."""
    if not isinstance(theirs, tuple) and name != "argsort":
        return theirs
    after_k = sample.args[name in ("topk", "kthvalue") :]
    dim, rows = sample.kwargs.get("dim", after_k[0] if after_k else -1), torch.atleast_1d(sample.input)
    found = [torch.atleast_1d(parts(result)[-1]) for result in (ours, theirs)]
    found = [indices if indices.ndim == rows.ndim else indices.unsqueeze(dim) for indices in found]
    assert parts(ours)[-1].shape == parts(theirs)[-1].shape and parts(ours)[-1].dtype == torch.int64
    assert (
        torch.equal(*(rows.gather(dim, indices) for indices in found)) and found[0].sort(dim).values.diff(dim=dim).all()
    )
    if sample.kwargs.get("stable"):
        return theirs
    return ours if name == "argsort" else type(theirs)((theirs.values, ours.indices))


@slow
@pytest.mark.parametrize("name", NAMES)
def test_every_sample_of_torch_in_every_type(name, op_infos):
    info, checked = op_infos[name], 0
    for dtype in info.supported_dtypes("cpu"):
        for sample in info.sample_inputs("cpu", dtype):
            for one in (sample, sample.noncontiguous()):
                ours, theirs = (getattr(library, name)(one.input, *one.args, **one.kwargs) for library in (pt, torch))
                assert_alike(name, ours, with_our_ties(name, one, ours, theirs))
                checked += 1
            if info.supports_out:
                out = tuple(part.new_empty(0) for part in parts(ours))
                getattr(pt, name)(one.input, *one.args, **one.kwargs, out=out if len(out) == 2 else out[0])
                torch.testing.assert_close(out, parts(ours), rtol=0, atol=0)
    assert checked >= 4 * len(info.supported_dtypes("cpu"))
    for wrong in info.error_inputs("cpu") if info.error_inputs_func else ():
        with pytest.raises(wrong.error_type, match=wrong.error_regex):
            getattr(pt, name)(wrong.sample_input.input, *wrong.sample_input.args, **wrong.sample_input.kwargs)


def derivatives(function, sample):
    """Forward, backward and second derivatives with respect to every tensor argument."""
    tensors = [tensor.detach() for tensor in (sample.input, *sample.args) if isinstance(tensor, torch.Tensor)]

    def values(*given):
        return parts(function(*given, *sample.args[len(given) - 1 :], **sample.kwargs))[0]

    forward = torch.func.jvp(values, tuple(tensors), tuple(tensor.sin() for tensor in tensors))[1]
    tensors = [tensor.requires_grad_() for tensor in tensors]
    first = torch.autograd.grad(values(*tensors).sin().sum(), tensors, create_graph=True, materialize_grads=True)
    return forward, first, torch.autograd.grad(sum(g.sin().sum() for g in first), tensors, materialize_grads=True)


@slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("name", [name for name in NAMES if name != "argsort"])
def test_the_derivatives_of_every_sample(name, op_infos):
    for sample in op_infos[name].sample_inputs("cpu", torch.float64):
        torch.testing.assert_close(derivatives(getattr(pt, name), sample), derivatives(getattr(torch, name), sample))


def empty(*shape, dtype=torch.float32):
    return torch.zeros(shape, dtype=dtype)


def pair(*shape, dtype=torch.float32):
    return empty(*shape, dtype=dtype), empty(*shape, dtype=torch.int64)


CALLS = """
topk(x, 2); topk(a=x, k=np.int64(1), axis=0); topk(x, tensor(1), tensor(1), False); topk(x[0, 0], 0); topk(x, 0)
topk(x, 4); topk(x, -1); topk(x, 1, 2); topk(x, 1.0); topk(x, True); topk(x, 1, None); topk(x, 1, 0, 1); topk([1], 1)
topk(x, 1, axis=0, dim=0); topk(x, 1, 0, axis=0); topk(x, 1, keepdims=True); topk(x > 1, 1); topk(x.to_sparse(), 1)
topk(x.cfloat(), 1); topk(x, tensor(1.0)); topk(x, 1, out=pair(0)); topk(x, 1, out=list(pair(3))); topk(x, 1, out=x)
topk(x, 1, out=pair(0, dtype=torch.float64)); topk(x, 1, out=(empty(0), empty(0))); topk(x, 1, out=(None, None))
topk(x, 1, out=pair(0)[:1]); topk(x.requires_grad_(), 1, out=pair(0)); topk(x[:0], 2); topk(x.to(torch.uint16), 1)
kthvalue(x, 1, keepdims=True); kthvalue(x[:0], 1, 0); kthvalue(x[:0], 1); kthvalue(x, 0); kthvalue(x[0, 0], 1, 0, True)
kthvalue(x, 2, out=pair(2)); kthvalue(x, 1, 0, out=(x[0], empty(3, dtype=torch.int64)))
median(x); median(x[:0]); median(x[:0], 0); median(x, None); median(x, keepdim=True); median(x, out=empty())
median(x, 0, out=pair(0)); median(x > 1); median(gaps); median(gaps, 1); median(x.T, axis=0, keepdims=True)
median(empty(0, dtype=torch.int8)); nanmedian(gaps); nanmedian(gaps, 1); nanmedian(gaps[1]); nanmedian(x[:0])
sort(x.T); sort(x, stable=None); sort(x, 0, True, True); sort(x, None); sort(x, out=(x, pair(2, 3)[1]))
sort(gaps, descending=True, stable=True); argsort(x, 0, True); argsort(x, stable=None); argsort(x.requires_grad_())
argsort(x, stable=True, out=pair(0)[1]); argsort(x[0, 0]); msort(x[0, 0]); msort(x, out=empty(0)); msort(x, 0)
sort(x.cfloat()); msort(x, out=x.double()); msort(x.requires_grad_(), out=empty(0))
quantile(x, 1); quantile(x, np.float32(0.3), 1); quantile(x, [0.5]); quantile(x, 2.0); quantile(x, np.nan)
quantile(x, tensor([0.1, 1.5])); quantile(x, tensor(0.5).double()); quantile(x, tensor([[0.5]])); quantile(x, empty(0))
quantile(x, 0.5, 0, False, "lower"); quantile(x.half(), 0.5); quantile(x.long(), 0.5); quantile(x, 0.5, (0, 1))
quantile(x, 0.5, interpolation="hazen"); quantile(x, 0.5, interpolation=3); quantile(x[0, 0], 0.5, 0, True)
quantile(x[0, 0], 0.5, 1); quantile(x[:0], 0.5, 1); quantile(x, 0.5, out=x.double()); quantile(x, 0.5, out=-x)
quantile(x.requires_grad_(), 0.5, out=empty(0)); quantile(x, tensor([0.2, 0.7]), keepdim=True); quantile(gaps, 0.2, 1)
topk(x, 3, out=topk(x, 1)); topk(torch.arange(24.0).view(4, 6), 5, out=(x, argsort(x)))
nanquantile(gaps, 0.2, 1); nanquantile(gaps, tensor([0.2, 1.0]), axis=0, interpolation="nearest")
"""


def outcome(library, call):
    x, gaps = torch.tensor([[3.0, 1, 2], [5, 4, 7]]), torch.tensor([[3, np.nan, 2], [np.nan] * 3])
    names = globals() | {name: getattr(library, name) for name in NAMES} | {"tensor": torch.tensor}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return eval(call, names, {"x": x, "gaps": gaps}), [warning.category for warning in caught]
        except Exception as error:
            return error, []


@pytest.mark.parametrize("call", CALLS.strip().replace("\n", "; ").split("; "))
def test_a_call_has_the_result_the_warnings_or_the_error_of_torch(call):
    (ours, our_warnings), (theirs, their_warnings) = outcome(pt, call), outcome(torch, call)
    if isinstance(theirs, Exception):
        assert isinstance(ours, type(theirs))
    else:
        assert_alike(call.partition("(")[0], ours, theirs)
    assert our_warnings == their_warnings


@pytest.mark.parametrize("interpolation", ["lower", "higher", "nearest"])
def test_ranks_are_rounded_as_by_torch(interpolation):
    for n in (11, 21, 101):
        x = torch.arange(n, dtype=torch.float32)
        for q in np.arange(101) / 100:
            assert pt.quantile(x, q, interpolation=interpolation) == x.quantile(q, interpolation=interpolation)


def test_nans_share_the_gradient_of_a_median_and_give_q_none():
    x, q = torch.tensor([[1, np.nan, np.nan], [4, 2, 8]], requires_grad=True), torch.tensor(0.3, requires_grad=True)
    for derivative in (
        lambda library: torch.autograd.grad(library.median(x), x),
        lambda library: torch.autograd.grad(library.nanmedian(x), x),
        lambda library: torch.autograd.grad(library.quantile(x, q, 1)[1], q),
    ):
        torch.testing.assert_close(derivative(pt), [found.nan_to_num(4) for found in derivative(torch)])


@slow
def test_a_quantile_of_more_elements_than_torch_takes():
    x = np.random.default_rng(0).standard_normal(2**24 + 3, np.float32)
    found = pt.quantile(torch.from_numpy(x), 0.999, interpolation="lower")
    assert found.dtype == torch.float32 and found.item() == np.sort(x)[int(0.999 * (x.size - 1))]


@slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_compiled_calls_with_out_and_with_arguments_that_vary():
    def calls(library, x, k, dim, q, out):
        best = library.topk(x, k, dim)
        library.kthvalue(x, k, keepdim=True, out=out)
        return best, best.values, library.median(x, dim), library.sort(input=x), library.quantile(x, q, dim), out

    torch.compiler.reset()
    compiled = torch.compile(calls, fullgraph=True, backend="aot_eager")
    for seed, (k, dim, q) in enumerate([(1, 0, 0.1), (2, -1, 0.6), (3, 1, 0.8), (4, 0, 0.9)]):
        x = torch.randn(5, 6 + seed, generator=torch.Generator().manual_seed(seed))
        ours, theirs = compiled(pt, x, k, dim, q, pair(5, 1)), calls(torch, x, k, dim, q, pair(5, 1))
        torch.testing.assert_close(ours, theirs)
        assert list(map(type, ours)) == list(map(type, theirs))


def test_an_input_can_still_grow():
    x = torch.arange(6.0)
    assert pt.median(x) == 2 and x.resize_(60).shape == (60,)
