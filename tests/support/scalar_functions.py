"""Run a Python function of two numbers as a kernel, to compare it with Python's own results."""

import itertools

import numpy as np

import ptokit.lang as pto

PAIRS = list(itertools.product([-7, 0, 1, 2, 3], repeat=2))


@pto.kernel
def apply(out: pto.Tensor, pairs: pto.Tensor, function: pto.Const):
    for i in range(pairs.shape[0]):
        out[i] = function(pairs[i, 0], pairs[i, 1])


def results(function, backend="sim", pairs=PAIRS, given=np.int64, gives=np.int64):
    out = np.zeros(len(pairs), gives)
    apply.run(out, np.array(pairs, given), function, backend=backend)
    return out.tolist()


def collector():
    """A list, and a decorator that adds a function to it with whatever else its test needs."""
    cases = []

    def add(*details):
        return lambda function: cases.append((function, *details) if details else function) or function

    return cases, add
