"""Let gradients flow from a median or a quantile back to the torch tensor that it was taken of."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptokit.backends.device import CPU
from ptokit.dtypes import Array
from ptokit.numpy.statistic import Statistic
from ptokit.selection import calls
from ptokit.selection.plans import Ranks
from ptokit.selection.rows import other_axes, rows_along


def wanted(a: Any) -> bool:
    return bool(getattr(a, "requires_grad", False))


def attached(result: Any, a: Any, array: Array, axes: tuple[int, ...], statistic: Statistic) -> Any:
    """The result plus a zero that has its gradient. `array` is a's data, which is searched again for positions."""
    import torch

    x = rows_along(array, axes, in_order=True)
    _, (ranks, weights), nans = statistic.search(x)
    _, indices = calls.along(CPU, Ranks(len(ranks), nans), x, 2, len(ranks), ranks.transpose(1, 2, 0))
    picked = a.permute((*other_axes(a.ndim, axes), *axes)).reshape(x.shape).gather(2, torch.from_numpy(indices))
    zeros = (picked - picked.detach()).nan_to_num().permute(2, 0, 1).to(result.dtype)
    if weights is not None:
        shares = torch.from_numpy(np.asarray(weights, np.float64)).to(result.dtype)
        zeros = zeros[::2] * (1 - shares) + zeros[1::2] * shares
    return result + zeros.reshape(result.shape)
