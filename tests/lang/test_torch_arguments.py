"""torch cannot see into `kernel.run`, so it is told of writes, and the call is refused where it would have to see."""

import pytest

import ptokit.lang as pto

torch = pytest.importorskip("torch")
from torch.autograd import forward_ad  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pto.kernel
def scale(out: pto.Tensor, x: pto.Tensor, factor: float):
    for i in range(x.shape[0]):
        out[i] = x[i] * factor


def doubled(x):
    out = torch.empty_like(x)
    scale.run(out, x, 2.0)
    return out


def test_a_write_is_seen_by_autograd_and_a_read_is_not():
    weight, base, x = torch.ones(2, requires_grad=True), torch.ones(2, 2), torch.ones(2)
    of_read, of_written = (weight * x).sum(), (weight * base).sum()
    scale.run(x=x, out=base[1], factor=3.0)
    of_read.backward()
    with pytest.raises(RuntimeError, match="inplace"):
        of_written.backward()


def test_a_derivative_is_never_dropped():
    x, needy = torch.ones(2), torch.ones(2, requires_grad=True)
    for name, arguments in (("x", (x, needy, 2.0)), ("out", (needy, x, 2.0)), ("factor", (x.clone(), x, needy[0]))):
        with pytest.raises(TypeError, match=f"{name} requires a gradient"):
            scale.run(*arguments)
    with forward_ad.dual_level():
        assert doubled(x).tolist() == [2, 2]
        with pytest.raises(TypeError, match="x has a forward-mode tangent"):
            doubled(forward_ad.make_dual(x, x.clone()))
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert doubled(needy).tolist() == [2, 2]


def exported(function, x):
    module = type("Module", (torch.nn.Module,), {"forward": lambda self, x: function(x)})()
    return torch.export.export(module, (x,)).module()


TRACERS = [
    pytest.param(lambda f, x: make_fx(f)(x), id="make_fx"),
    pytest.param(lambda f, x: make_fx(f, pre_dispatch=True)(x), id="before dispatch"),
    pytest.param(torch.jit.trace, id="jit.trace"),
    pytest.param(lambda f, x: torch.fx.symbolic_trace(f), id="symbolic_trace"),
    pytest.param(lambda f, x: torch.func.functionalize(f), id="functionalize"),
    pytest.param(exported, id="export", marks=pytest.mark.slow),
]


@pytest.fixture(scope="module")
def doubled_op():
    op = torch.library.custom_op("tests::doubled", doubled, mutates_args=(), schema="(Tensor x) -> Tensor")
    op.register_fake(torch.empty_like)
    op.register_autograd(lambda context, gradient: 2 * gradient)
    return lambda x, keep_alive=op: torch.ops.tests.doubled(x)


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_tracer_is_refused_unless_the_call_is_in_a_custom_op(tracer, doubled_op):
    with pytest.raises(TypeError, match=r"under .*custom_op"):
        tracer(doubled, torch.ones(2))(torch.ones(2))
    traced, x = tracer(lambda x: doubled_op(x), torch.ones(2)), torch.tensor([3.0, 4], requires_grad=True)
    assert traced(x).tolist() == [6, 8]


@pytest.mark.slow
def test_torch_compile_runs_a_kernel_between_graphs():
    function = torch.compile(lambda x: doubled(x + 1) + 1, backend="aot_eager")
    assert [function(torch.tensor([value])).item() for value in (1.0, 5.0)] == [5, 13]
    torch.compiler.reset()
    with pytest.raises(RuntimeError, match="custom_op"):
        torch.compile(doubled, backend="aot_eager", fullgraph=True)(torch.ones(2))
