"""The way out of torch.compile for a call that is not an operator on a tensor. It imports torch."""

from collections.abc import Callable
from typing import Any

import torch


def _call(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    return function(*arguments, **keywords)


call: Callable[..., Any] = torch.compiler.disable(
    _call, reason="only ptokit's operators on tensors join a graph; put this call in a torch.library.custom_op"
)
