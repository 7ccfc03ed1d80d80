"""Shorthand for testing one instruction at a time."""

import numpy as np
import pytest
from staged_call import Staged

on_both = pytest.mark.parametrize("backend", ["sim", "cpu"])


def given(values, dtype=None, **details):
    return Staged(np.array(values, dtype, ndmin=2), **details)


def result(dtype, rows, cols, **details):
    return Staged(after=np.full((rows, cols), 99).astype(dtype), **details)


def updated(values, dtype=None, **details):
    before = np.array(values, dtype, ndmin=2)
    return Staged(before, np.zeros_like(before), **details)


def noise(dtype, *shape, seed=0):
    """Random bit patterns, so floats include NaNs with payloads."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.random.default_rng(seed).integers(0, 256, size, np.uint8).view(dtype).reshape(shape)


def assert_bits(actual, expected):
    bits = f"u{actual.itemsize}"
    expected = np.array(expected, actual.dtype, ndmin=actual.ndim)
    np.testing.assert_array_equal(actual.view(bits), expected.view(bits), strict=True)
