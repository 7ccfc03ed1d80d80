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


@pytest.mark.parametrize(
    ("dtype", "is_causal", "depth"), [(np.float16, True, 128), (ml_dtypes.bfloat16, False, 24), (np.float32, True, 64)]
)
def test_attention_agrees_with_torch(gpu, dtype, is_causal, depth):
    torch, random = pytest.importorskip("torch"), np.random.default_rng(0)
    arrays = [random.standard_normal((2, length, depth), np.float32).astype(dtype) for length in (37, 70, 70)]
    tensors = (torch.from_numpy(array.astype(np.float64)) for array in arrays)
    expected = torch.nn.functional.scaled_dot_product_attention(*tensors, is_causal=is_causal).numpy()
    result = attention(*arrays, is_causal=is_causal, backend="cuda", cores=2)
    np.testing.assert_allclose(result.astype(np.float64), expected, atol=8 * float(ml_dtypes.finfo(dtype).eps))
