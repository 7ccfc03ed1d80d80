"""Macros that the user passes, and code that an #if keeps from the cores that run."""

import numpy as np
import pytest
from support.cpp_files import needs_compiler, written

from ptokit import KernelError
from ptokit.readers import CannotCheck

pytestmark = needs_compiler

HALVES = """
extern "C" __global__ AICORE void halves(__gm__ float* y, int stray)
{
    if (stray == 2) y[0] = 0;
#if defined(__DAV_C220_VEC__)
    Row row;
    TASSIGN(row, 0);
    Line line(y + 1);
    TLOAD(row, line);
#elif defined(__DAV_C220_CUBE__)
    if (stray == 1) y[1000] = 1;
#endif
}
"""


def test_a_macro_may_have_a_name_that_the_header_uses(tmp_path):
    text = "__global__ AICORE void fill(__gm__ int* y) { y[0] = TILE + A + CALL + Word; }"
    y = np.zeros(1, np.int32)
    written(tmp_path, text, define={"TILE": 256, "A": 4, "CALL": 2, "Word": 1}).run(y, target="a2a3")
    assert y[0] == 263


@pytest.mark.slow
def test_a_half_without_tiles_is_not_passed_over(tmp_path):
    kernel, y = written(tmp_path, HALVES), np.ones(65, np.float32)
    kernel.run(y, 2, target="a2a3")
    assert y[0] == 0
    with pytest.raises(CannotCheck, match=r"(?s)work of its own.*--kind.*y\[1000\]"):
        kernel.run(y, 1, target="a2a3")
    with pytest.raises(KernelError, match="past the end"):
        kernel.run(y, 1, target="a2a3", kind="mixed")


@pytest.mark.slow
def test_a_body_for_another_chip_is_not_clean(tmp_path):
    with pytest.raises(CannotCheck, match="no instructions when compiled for a5"):
        written(tmp_path, HALVES).run(np.ones(65, np.float32), 0, target="a5")
