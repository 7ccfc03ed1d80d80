"""A kernel rewritten for a chip computes what the kernel itself does, in instructions that the chip has."""

import numpy as np
import pytest
from support.export_cases import CASES

from ptokit import ir
from ptokit.passes.ascend.aliases import seen_arguments


@pytest.mark.parametrize("name", CASES)
def test_the_rewritten_kernel_gives_the_same_bits(name):
    case = CASES[name]
    expected = case.arguments()
    case.kernel.run(*expected, backend="sim", cores=case.cores)
    for target in case.targets:
        results = case.arguments()
        case.kernel.run(*results, backend="sim", target=target, cores=case.cores, as_exported=True)
        for result, wanted in zip(results, expected, strict=True):
            if isinstance(result, np.ndarray):
                bits = f"u{result.itemsize}"
                np.testing.assert_array_equal(result.view(bits), wanted.view(bits), target)
        program, _ = case.kernel.bind(*results, target=target, as_exported=True)
        for call in (step for step in ir.walk(program.body) if isinstance(step, ir.Call)):
            assert not call.form.extension
            assert seen_arguments(call)[call.form.typed].dtype in call.form.types[target]
