"""Every operator under every tracer and transform, against the same function in torch's own operators."""

import io
import subprocess
import sys

import numpy as np
import pytest

import ptokit
import ptokit.numpy as pnp

torch = pytest.importorskip("torch")
from torch import func  # noqa: E402
from torch._subclasses.fake_tensor import FakeTensorMode  # noqa: E402
from torch.autograd import forward_ad  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

import ptokit.torch as pt  # noqa: E402

pytestmark = [
    pytest.mark.filterwarnings("ignore:There is a performance drop.*aten::"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),
]
slow = pytest.mark.slow
Q = torch.tensor([[0.1], [0.75]], dtype=torch.float64)


def sample(seed, shape=(3, 6)):
    return torch.from_numpy(np.random.default_rng(seed).standard_normal(shape))


def best_of_prefixes(x):
    within = torch.arange(x.shape[1]) < (x[:, :1] > 0) * 2 + 1
    best = x.where(within, -np.inf).topk(2).values
    return best.where(best > -np.inf, 0)


def ours_of_prefixes(x):
    values, indices = ptokit.topk(x, 2, lengths=(x[:, 0] > 0) * 2 + 1)
    return values.where(indices >= 0, 0)


def with_nans(x):
    return x.where(x != x.max(), np.nan)


def tied(x):
    return x - x.detach() + x.detach().round()


PAIRS = {
    "topk": (lambda x: ptokit.topk(x, 2).values, lambda x: x.topk(2).values),
    "flat": (lambda x: ptokit.topk(x, 4, None, largest=False).values, lambda x: x.flatten().sort().values[:4]),
    "lengths": (ours_of_prefixes, best_of_prefixes),
    "listed lengths": (lambda x: ptokit.topk(x, 2, 0, lengths=[2]).values, lambda x: x[:2].topk(2, 0).values),
    "sort": (lambda x: ptokit.sort(x, 0, descending=True).values, lambda x: x.sort(0, True).values),
    "indices": (lambda x: ptokit.sort(x).indices * x, lambda x: x.argsort() * x),
    "kthvalue": (lambda x: ptokit.kthvalue(x, 2, keepdims=True).values, lambda x: x.sort().values[:, 1:2]),
    "median": (lambda x: ptokit.median(x, 0).values, lambda x: x.median(0).values),
    "no axes": (lambda x: ptokit.median(x[0, 0]).values, lambda x: x[0, 0] * 1),
    "nanmedian": (lambda x: ptokit.nanmedian(with_nans(x)).values, lambda x: with_nans(x).nanmedian(-1).values),
    "numpy median": (lambda x: pnp.median(x), lambda x: x.quantile(0.5)),
    "quantile": (lambda x: pnp.quantile(x, 0.3, 0, keepdims=True), lambda x: x.quantile(0.3, 0, True)),
    "quantiles": (lambda x: pnp.quantile(x, Q, 1), lambda x: x.quantile(Q[:, 0], 1)[:, None]),
    "nanpercentile": (
        lambda x: pnp.nanpercentile(with_nans(x), [10, 75.0], (1, 0), method="higher"),
        lambda x: with_nans(x).nanquantile(Q[:, 0], interpolation="higher"),
    ),
    "own quantile": (lambda x: ptokit.quantile(x, 0.3), lambda x: x.quantile(0.3, -1)),
    "q": (lambda x: pnp.percentile(x, 100 * x[0, :2].sigmoid(), 1), lambda x: x.quantile(x[0, :2].sigmoid(), 1)),
    "numpy sorts": (lambda x: pnp.sort(x, 0) * pnp.argsort(x), lambda x: x.msort() * x.argsort()),
    "torch topk": (lambda x: pt.topk(x, 2, axis=0).values, lambda x: x.topk(2, 0).values),
    "torch median": (lambda x: pt.median(tied(x)), lambda x: tied(x).median()),
    "torch sorts": (lambda x: pt.msort(x) * pt.argsort(x, descending=True), lambda x: x.msort() * x.argsort(-1, True)),
    "torch quantile": (lambda x: pt.nanquantile(with_nans(x), 0.3, -1), lambda x: with_nans(x).nanquantile(0.3, -1)),
    "partition": (lambda x: pnp.partition(x, [1, 4])[:, 4], lambda x: x.sort().values[:, 4]),
    "argpartition": (lambda x: pnp.argpartition(x, 2)[:, 2:3] * x, lambda x: x.argsort()[:, 2:3] * x),
}
each_pair = pytest.mark.parametrize(("ours", "theirs"), PAIRS.values(), ids=PAIRS)


def as_module(function):
    return type("Module", (torch.nn.Module,), {"forward": lambda self, x: function(x)})()


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, **options)


def cubed(function):
    return lambda x: (function(x) ** 3).sum()


def by_autograd(function, x):
    x = x.clone().requires_grad_()
    (first,) = torch.autograd.grad(cubed(function)(x), x, create_graph=True)
    return first, *torch.autograd.grad((first**2).sum(), x)


def by_forward_mode(function, x):
    with forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(function(forward_ad.make_dual(x, sample(9)))))


def along(function):
    return lambda x: func.jvp(function, (x,), (sample(9),))[1]


TRANSFORMS = {
    "double backward": by_autograd,
    "forward mode": by_forward_mode,
    "functionalize": lambda f, x: func.functionalize(lambda x: f(x.clone().mul_(2)))(x),
    "vmap": lambda f, x: func.vmap(f, in_dims=1)(torch.stack([x, -x], 1)),
    "vmap of vmap": lambda f, x: func.vmap(func.vmap(f))(sample(3, (2, 4, 3, 6))),
    "vmap of grad": lambda f, x: func.vmap(func.grad(cubed(f)))(torch.stack([x, -x])),
    "grad of vmap": lambda f, x: func.grad(cubed(func.vmap(f)))(torch.stack([x, -x])),
    "jacobians": lambda f, x: (func.jacrev(f)(x), func.jacfwd(f)(x)),
    "hessian": lambda f, x: func.hessian(cubed(f))(x),
    "grad of grad": lambda f, x: func.grad(cubed(func.grad(cubed(f))))(x),
    "jvp of jvp": lambda f, x: along(along(lambda x: f(x**3) ** 2))(x),
    "grad of jvp": lambda f, x: func.grad(cubed(along(lambda x: f(x**3))))(x),
    "batched gradients": lambda f, x: torch.autograd.functional.jacobian(f, x, vectorize=True),
}


@each_pair
@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_transforms(transform, ours, theirs):
    torch.testing.assert_close(transform(ours, sample(0)), transform(theirs, sample(0)))


TRACERS = [
    pytest.param(lambda f, x: make_fx(f)(x), id="make_fx"),
    pytest.param(lambda f, x: make_fx(f, pre_dispatch=True)(x), id="before dispatch"),
    pytest.param(lambda f, x: torch.jit.trace(f, x), id="jit.trace"),
    pytest.param(lambda f, x: torch.fx.symbolic_trace(f), id="symbolic_trace"),
    pytest.param(lambda f, x: torch.export.export(as_module(f), (x,)).module(), id="export", marks=slow),
    pytest.param(lambda f, x: torch.export.export(as_module(f), (x,), strict=True).module(), id="strict", marks=slow),
    pytest.param(lambda f, x: compiled(f, backend="aot_eager"), id="compile", marks=slow),
]


@each_pair
@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.filterwarnings("ignore:torch.from_numpy results are registered as constants")
def test_what_is_traced_follows_new_data_and_has_gradients(tracer, ours, theirs):
    traced = tracer(ours, sample(0))
    torch.testing.assert_close(traced(sample(1)), theirs(sample(1)))
    gradients = [torch.autograd.grad(cubed(f)(x), x) for f in (traced, theirs) for x in [sample(2).requires_grad_()]]
    torch.testing.assert_close(*gradients)


@each_pair
def test_fake_and_meta_tensors_get_the_shape_and_type(ours, theirs):
    wanted = theirs(sample(0))
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        fake = ours(mode.from_tensor(sample(0)))
    for result in (fake, ours(sample(0).to("meta"))):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)


@slow
@each_pair
def test_one_graph_serves_every_shape(ours, theirs):
    function = compiled(ours, backend="aot_eager", dynamic=True)
    function(sample(0, (3, 6)))
    with torch.compiler.set_stance("fail_on_recompile"):
        torch.testing.assert_close(function(sample(1, (5, 9))), theirs(sample(1, (5, 9))))


@slow
def test_inductor_with_gradients():
    ours, theirs = (lambda x, side=side: sum(cubed(pair[side])(x) for pair in PAIRS.values()) for side in (0, 1))
    results = []
    for function in (compiled(ours), theirs):
        x = sample(0).requires_grad_()
        results.append((value := function(x), *torch.autograd.grad(value, x)))
    torch.testing.assert_close(*results)


@slow
@pytest.mark.parametrize("name", ["vmap of grad", "jacobians"])
def test_transforms_inside_compile(name):
    for ours, theirs in (PAIRS["lengths"], PAIRS["quantile"]):
        function = compiled(lambda x, ours=ours: TRANSFORMS[name](ours, x), backend="aot_eager")
        torch.testing.assert_close(function(sample(0)), TRANSFORMS[name](theirs, sample(0)))


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "ptokit":
            self.calls.append((op, args))
        return op(*args, **kwargs or {})


@slow
@each_pair
def test_opcheck(ours, theirs):
    x = sample(0).requires_grad_()
    with Recorder() as recorder:
        ours(x).sum().backward()
    assert recorder.calls
    for op, (first, *rest) in recorder.calls:
        torch.library.opcheck(op, (first.detach().clone().requires_grad_(), *rest))


@pytest.mark.parametrize("tracer", [TRACERS[2], TRACERS[3], TRACERS[6]])
def test_a_k_that_is_made_from_the_shape_follows_it(tracer):
    traced = tracer(lambda x: ptokit.topk(x, x.shape[1] // 2).values, sample(0))
    for x in (sample(1, (2, 10)), sample(1, (2, 15))):
        torch.testing.assert_close(traced(x), x.topk(x.shape[1] // 2).values)


def test_each_item_of_a_batch_may_have_its_own_arguments():
    x, lengths, q = sample(0), torch.tensor([1, 6, 3]), torch.tensor([0.2, 0.9, 0.5], dtype=torch.float64)
    for function, batch in (
        (lambda n: ptokit.topk(x, 2, lengths=n).indices, lengths),
        (lambda q: pnp.quantile(x, q, 1), q),
        (lambda n: pnp.partition(x, n - 1), lengths),
        (lambda weights: pnp.quantile(x, 0.4, 1, method="inverted_cdf", weights=weights), x.abs()),
    ):
        torch.testing.assert_close(func.vmap(function)(batch), torch.stack([function(item) for item in batch]))


def test_subclasses_come_back_or_refuse():
    class Tagged(torch.Tensor):
        pass

    x = sample(0)
    for result in (*ptokit.topk(x.as_subclass(Tagged), 2), pnp.median(x.as_subclass(Tagged))):
        assert type(result) is Tagged
    with pytest.warns(UserWarning), pytest.raises(TypeError, match="MaskedTensor"):
        ptokit.topk(torch.masked.masked_tensor(x, x > 0), 2)


def test_the_input_and_the_values_may_be_changed_before_the_backward_pass():
    x = sample(0).requires_grad_()
    scores = x * 1
    values, indices = ptokit.topk(scores, 2)
    scores.scatter_(1, indices, 0)
    values.mul_(3).sum().backward()
    torch.testing.assert_close(x.grad, torch.zeros_like(x).scatter(1, x.topk(2).indices, 3))


def test_infinite_elements_and_empty_rows_have_gradients():
    x = torch.tensor([1, np.inf, 2], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.grad(pnp.quantile(x, [0.5, 1.0]).sum(), x)[0].tolist() == [0, 1, 1]
    for result in (ptokit.topk(x, 0).values, ptokit.sort(x[:0]).values, pnp.median(x.expand(0, 3), 1)):
        assert torch.autograd.grad(result.sum(), x)[0].tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: ptokit.topk(x.requires_grad_(), 7), ValueError, "from 0 to 6"),
        (lambda x: ptokit.topk(x.to("meta"), 7), ValueError, "from 0 to 6"),
        (lambda x: ptokit.topk(x.requires_grad_(), 2.0), TypeError, "k must be an integer"),
        (lambda x: ptokit.topk(x.requires_grad_(), torch.tensor(2.0)), TypeError, "k must be an integer"),
        (lambda x: ptokit.sort(x.to("meta", torch.complex64)), TypeError, "complex64"),
        (lambda x: func.vmap(lambda row: ptokit.topk(row, 1, lengths=[1, 2, 3]))(x), ValueError, "lengths has shape"),
        (lambda x: pnp.median(x.requires_grad_(), out=np.empty(())), TypeError, "out="),
        (func.vmap(lambda row: ptokit.median(row, groups=[0, 1] * 3)), TypeError, "under a torch.func transform"),
        (lambda x: make_fx(lambda x: ptokit.topk(x, 1, groups=[0, 1] * 3))(x), TypeError, "under a dispatch mode"),
        (lambda x: ptokit.quantile(x, x.new_ones(1).requires_grad_(), groups=[0] * 6), TypeError, "q requires a grad"),
        (lambda x: by_forward_mode(lambda x: ptokit.median(x, groups=[0, 1] * 3), x), TypeError, "tangent"),
        (lambda x: ptokit.sort([x.requires_grad_()]), TypeError, "an item of x requires a gradient"),
        (lambda x: make_fx(lambda q: pnp.quantile(np.ones(3), q))(Q), TypeError, "q is a tensor under"),
        (
            lambda x: func.grad(lambda x: pnp.quantile(x, 0.5, method="inverted_cdf", weights=np.ones((3, 6))))(x),
            TypeError,
            "weights",
        ),
    ],
)
def test_errors(call, error, words):
    with pytest.raises(error, match=words):
        call(sample(0))


@slow
def test_a_numpy_array_inside_compiled_code_is_selected_from_outside_the_graph():
    torch.compiler.reset()
    function = torch.compile(lambda x: (ptokit.topk(x * 2, 2).values, pnp.median(x + 1)), backend="aot_eager")
    for x in (sample(0).numpy(), sample(1).numpy()):
        best, middle = function(x)
        assert (best == np.sort(x * 2)[:, :-3:-1]).all() and middle == np.median(x + 1)


@slow
def test_arguments_from_numpy_inside_compiled_code():
    x, masked = sample(0), np.ma.array([1.0, 2, 9], mask=[0, 0, 1])
    function = compiled(lambda x, k: pnp.quantile(ptokit.topk(x, k).values, np.ones(1), 1), backend="aot_eager")
    for k in (np.int64(2), np.int64(3)):
        torch.testing.assert_close(function(x, k), x.amax(1)[None])
    assert torch.compile(lambda a: pnp.median(a), backend="aot_eager")(masked) == 1.5
    with pytest.raises(TypeError, match="lengths carries a mask"):
        torch.compile(lambda x, n: ptokit.topk(x, 1, lengths=n), backend="aot_eager")(x, masked.astype(int))


def run_python(program, *arguments):
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@slow
@pytest.mark.parametrize(
    "imports", ["import ptokit, sys; assert 'torch' not in sys.modules; import torch", "import torch, ptokit"]
)
def test_the_first_call_of_a_process_may_be_compiled(imports):
    run_python(
        f"{imports}\n"
        "f = lambda x: ptokit.topk(x, 2).values + ptokit.numpy.median(x)\n"
        "assert torch.compile(f, fullgraph=True, backend='aot_eager')(torch.tensor([7., 1, 3])).tolist() == [10, 6]"
    )


@slow
def test_an_exported_program_loads_in_another_process(tmp_path):
    module, length = as_module(lambda x: ptokit.topk(x - pnp.median(x), 2)), torch.export.Dim("length")
    program, saved = torch.export.export(module, (torch.arange(5.0),), dynamic_shapes=({0: length},)), io.BytesIO()
    torch.export.save(program, saved)
    (tmp_path / "best.pt2").write_bytes(saved.getvalue())
    run_python(
        "import sys, torch, ptokit.torch\n"
        "assert torch.export.load(sys.argv[1]).module()(torch.tensor([7., 1, 3])).values.tolist() == [4, 0]",
        tmp_path / "best.pt2",
    )
