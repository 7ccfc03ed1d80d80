"""Importing this registers ptokit's custom ops as `torch.ops.ptokit`, which loading a saved program needs.

Calls need no such import, since the first that torch has to see registers them.
"""

import ptokit.numpy.torch_ops
import ptokit.ops.torch.operators
import ptokit.ops.torch.statistics  # noqa: F401
