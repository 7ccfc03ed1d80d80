"""Export a kernel as PTO C++ for an Ascend chip."""

from ptokit.passes.ascend import rewrite_for_chip

__all__ = ["rewrite_for_chip"]
