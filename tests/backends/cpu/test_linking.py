"""Code that is loaded while a huge array splits the address space. A failure aborts, so it has its own process."""

import subprocess
import sys

SCRIPT = """
import ctypes, mmap
import numpy as np
import ptokit
from ptokit.backends import device

def address(mapping):
    return ctypes.addressof(ctypes.c_char.from_buffer(mapping))

x, held = np.arange(20_000, dtype=np.float32), []
ptokit.topk(x, 2)
for pages in (1, 2, 4, 8, 12, 16, 24):
    hole, wall = mmap.mmap(-1, pages * mmap.PAGESIZE), mmap.mmap(-1, 3 << 30, prot=0)
    top = address(hole)
    while top > address(hole) - (3 << 30):  # Fill every other gap on this side of the wall.
        held.append(mmap.mmap(-1, mmap.PAGESIZE))
        top = address(held[-1])
    held += [wall, *device._loaded.values()]
    device._loaded.clear()
    hole.close()
    print(*ptokit.topk(x, 2).indices)
"""


def test_code_is_loaded_on_either_side_of_a_huge_array():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True, timeout=120) == "19999 19998\n" * 7
