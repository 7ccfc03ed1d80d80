"""Kernels that use both the cube and the vector unit, in the generated CUDA."""

import ml_dtypes
import numpy as np
import pytest
from support.groups import BOTH, LEFT_RIGHT, launch, matrices, round_trip

from ptokit import KernelError
from ptokit.kernels.attention import attention

pytestmark = pytest.mark.slow


def test_a_manual_kernel_passes_tiles_both_ways_or_reports_its_deadlock(gpu):
    a = matrices(5)
    np.testing.assert_array_equal(launch(round_trip, a, BOTH, LEFT_RIGHT, "late", backend="cuda", target="a5"), a @ a)
    with pytest.raises(KernelError, match="deadlock: the cube core of group 0 waits here for an entry"):
        launch(round_trip, a, BOTH, LEFT_RIGHT, "never", backend="cuda", target="a5")


@pytest.mark.parametrize(("dtype", "is_causal"), [(np.float16, True), (ml_dtypes.bfloat16, False), (np.float32, True)])
def test_attention_has_the_simulators_bits(gpu, dtype, is_causal):
    random = np.random.default_rng(0)
    arrays = [random.standard_normal((2, length, 24), np.float32).astype(dtype) for length in (37, 270, 270)]
    results = [attention(*arrays, is_causal=is_causal, backend=backend, cores=2) for backend in ("cuda", "sim")]
    assert results[0].tobytes() == results[1].tobytes()
