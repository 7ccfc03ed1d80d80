"""False alarms are faults too, and so are needless events."""

import pytest
from support.random_kernels import random_kernel


@pytest.mark.parametrize("target", ["a5", "a2a3"])
def test_random_kernels_run_clean_on_the_chips(target):
    for seed in range(60):
        case = random_kernel(seed, target)
        assert not case.differences(case.run("sim"), case.run("sim", checks=False, double_buffer=False)), case.source
