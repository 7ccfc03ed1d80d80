"""A user's own kernel as a torch op."""

import pytest

import ptokit.lang as pto

torch = pytest.importorskip("torch")

from ptokit.torch import kernel_op  # noqa: E402


@pto.kernel
def scale_and_shift(scaled: pto.Tensor, x: pto.Tensor, shifted: pto.Tensor, amount: float):
    tile = pto.load(x, 64)
    pto.store(scaled, tile * amount)
    pto.store(shifted, tile + amount)


@kernel_op("tests::both", scale_and_shift)
def both(x: torch.Tensor, amount: float = 2.0) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.empty_like(x), torch.empty_like(x)


def keep_amount(ctx, inputs, output):
    ctx.amount = inputs[1]


both.register_autograd(lambda ctx, first, second: (first * ctx.amount + second, None), setup_context=keep_amount)


def test_results_and_gradients():
    x = torch.arange(5.0, requires_grad=True)
    torch.testing.assert_close(both(x), (x * 2, x + 2))
    torch.testing.assert_close(torch.autograd.grad(sum(both(x, amount=3.0)).sum(), x)[0], torch.full((5,), 4.0))
    assert both(x.to("meta"))[1].shape == (5,)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_it_is_a_proper_op_and_compiles():
    x = torch.arange(5.0, requires_grad=True)
    torch.library.opcheck(both, (x, 0.5))
    torch.testing.assert_close(torch.compile(lambda x: both(x)[0], fullgraph=True, backend="aot_eager")(x), x * 2)


def test_a_function_that_does_not_fit_its_kernel():
    def misnamed(y: torch.Tensor) -> torch.Tensor:
        return torch.empty_like(y)

    def too_few(x: torch.Tensor, amount: float) -> torch.Tensor:
        return torch.empty_like(x)

    with pytest.raises(TypeError, match="that the kernel lacks: y"):
        kernel_op("tests::misnamed", scale_and_shift)(misnamed)
    with pytest.raises(TypeError, match=r"a tensor for each of \['scaled', 'shifted'\]"):
        kernel_op("tests::too_few", scale_and_shift)(too_few)(torch.ones(3), 1.0)
