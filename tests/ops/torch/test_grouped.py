"""The gradients of the quantiles of groups, against torch's own of each group alone."""

import numpy as np
import pytest

import ptokit

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.dependency, pytest.mark.slow]


@pytest.mark.parametrize("axis", [0, 1, (0, 2), None])
def test_each_group_has_the_gradient_of_its_own_quantiles(axis):
    random, q = np.random.default_rng(0), torch.tensor([0, 0.3, 0.75], dtype=torch.float64)
    x = torch.from_numpy(random.normal(size=(9, 8, 2))).requires_grad_()
    axes = (0, 1, 2) if axis is None else tuple(np.atleast_1d(axis).tolist())
    rows = x.movedim(axes, tuple(range(-len(axes), 0))).flatten(-len(axes))
    labels = random.permutation(np.resize([2, 0, 2, -1], rows.shape[-1]))
    found = ptokit.quantile(x, q, axis, groups=labels).movedim(axes[-1] + 2 - len(axes), -1)[..., ::2]
    expected = torch.stack([rows[..., labels == group].quantile(q, -1) for group in (0, 2)], -1)
    weights = torch.from_numpy(random.normal(size=expected.shape))
    gradients = [torch.autograd.grad((result * weights).sum(), x) for result in (found, expected)]
    torch.testing.assert_close(*gradients)


def test_nans_are_skipped_and_the_gradient_can_be_differentiated():
    x = torch.tensor([3, np.nan, 1, 7, 5], dtype=torch.float64, requires_grad=True)
    ptokit.nanquantile(x, 0.25, groups=[0, 0, 0, 2, -1]).nansum().backward()
    assert x.grad.tolist() == [0.25, 0, 0.75, 1, 0]
    assert torch.autograd.gradgradcheck(
        lambda x: ptokit.quantile(x, 0.25, groups=[0, -1, 0, 1, 1]) ** 2, x.nan_to_num()
    )
    assert ptokit.quantile(x, 0.5, groups=[-1] * 5).requires_grad
    assert ptokit.quantile(x[0], 0.5, groups=0).requires_grad
