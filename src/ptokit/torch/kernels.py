"""A user's own kernel as a torch op."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

if TYPE_CHECKING:
    from ptokit.lang.kernel import Kernel


def kernel_op(name: str, kernel: Kernel, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn a function that allocates a kernel's results into the op `name`, such as "mine::scaled", that fills them.

    The function's parameters are annotated as for `torch.library.custom_op`, whose result this returns, and go to the
    kernel's parameters of the same names. The tensors that it returns go to the kernel's other `pto.Tensor`
    parameters, in order. `options` go to `kernel.run`, whose back end by default follows the results' device.
    """
    from ptokit.lang.arguments import Role

    def define(allocate: Callable[..., Any]) -> Any:
        signature = inspect.signature(allocate)
        if unknown := [parameter for parameter in signature.parameters if parameter not in kernel.roles]:
            raise TypeError(f"{allocate.__name__} has parameters that the kernel lacks: {', '.join(unknown)}")
        given = {*signature.parameters, *options}
        filled = [
            parameter for parameter, role in kernel.roles.items() if role is Role.TENSOR and parameter not in given
        ]

        @functools.wraps(allocate)
        def run(*arguments: Any, **keywords: Any) -> Any:
            returned = allocate(*arguments, **keywords)
            results = returned if isinstance(returned, tuple) else (returned,)
            if len(results) != len(filled):
                raise TypeError(f"{allocate.__name__} must return a tensor for each of {filled}, not {len(results)}")
            bound = signature.bind(*arguments, **keywords)
            bound.apply_defaults()
            defaults: dict[str, Any] = {"backend": "cuda" if results[0].is_cuda else "cpu"}
            kernel.run(**defaults | options | bound.arguments | dict(zip(filled, results, strict=True)))
            return returned

        op = torch.library.custom_op(
            name, run, mutates_args=(), schema=torch.library.infer_schema(allocate, mutates_args=())
        )
        op.register_fake(allocate)
        return op

    return define
