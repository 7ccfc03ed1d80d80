"""A pytest plugin that puts ptokit.numpy in NumPy's place, for the tests that ship in NumPy's wheel.

Only the tests see the change: what ptokit hands over still reaches NumPy itself.
"""

import numpy as np
import pytest

import ptokit.numpy


class _Replaced:
    def __getattr__(self, name):
        return getattr(ptokit.numpy if name in ptokit.numpy.__all__ else np, name)


@pytest.hookimpl(wrapper=True)
def pytest_collection(session):
    with pytest.MonkeyPatch.context() as patch:  # Some tests take the functions as parameters.
        for name in ptokit.numpy.__all__:
            patch.setattr(np, name, getattr(ptokit.numpy, name))
        result = yield
    for item in session.items:
        item.module.np = _Replaced()
    return result
