"""Random functions print in a kernel what they print in CPython, or are refused at a line."""

import contextlib
import io
import os
import warnings

import numpy as np
import pytest
from support.python_writer import PythonWriter

import ptokit.lang as pto
from ptokit import KernelError

ARGUMENTS = [(2**64 - 1, 0, 0, 0.5), (5, 3, 1, -2.0), (2**53 + 1, 1, 2, 2.0**53), (0, 2, 3, 1e300)]
# The faults that are allowed where Python has none: a number that 64 bits of one type cannot hold.
LIMITS = ("on one run-time path", "so it has no integer")
PROGRAMS = int(os.environ.get("PTOKIT_RANDOM_PYTHON", 150))


def printed(run, *arguments, **options):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            run(*arguments, **options)
        except KernelError as error:
            return output.getvalue(), error
    return output.getvalue(), None


def is_followed(seed, backend):
    writer = PythonWriter(seed)
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        function = writer.function()
        kernel = pto.kernel(function)
        try:
            kernel.bind(np.zeros(1, np.uint64), 0, 0, 0.0)
        except KernelError as error:
            assert error.location is not None and "when compiling:" not in error.message, f"{error}\n{writer.text}"
            return False
    for first, *others in ARGUMENTS:
        expected, _ = printed(function, [first], *others)
        output, fault = printed(kernel.run, np.array([first], np.uint64), *others, backend=backend)
        context = f"seed {seed}, arguments {first}, {others}: {fault}\n{writer.text}"
        assert output == expected[: len(output) if fault else None], context
        assert fault is None or any(limit in fault.message for limit in LIMITS), context
    return True


@pytest.mark.slow
@pytest.mark.parametrize(("backend", "count"), [("sim", PROGRAMS), ("cpu", PROGRAMS // 15)])
def test_random_functions_follow_python_or_are_refused(backend, count):
    assert sum(is_followed(seed, backend) for seed in range(count)) > count // 4
