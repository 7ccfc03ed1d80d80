import numpy as np
import pytest

needs_recent_numpy = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.4.0", reason="ptokit's quantiles have the last bits of NumPy 2.4's"
)
