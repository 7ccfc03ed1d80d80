"""C++ kernels that tests write."""

import shutil
import sys
import textwrap

import pytest

import ptokit

needs_compiler = pytest.mark.skipif(
    sys.platform != "linux" or not (shutil.which("g++") or shutil.which("clang++")), reason="needs Linux and g++"
)

PRELUDE = """\
#include <pto/pto-inst.hpp>
using namespace pto;
template <typename T, int Rows, int Cols>
using Matrix = GlobalTensor<T, TileShape2D<T, Rows, Cols>, BaseShape2D<T, Rows, Cols>>;
using Row = Tile<TileType::Vec, float, 1, 64>;
using Line = Matrix<float, 1, 64>;
template <pipe_t From, pipe_t To>
AICORE void order() { set_flag(From, To, EVENT_ID0); wait_flag(From, To, EVENT_ID0); }
"""


def written(folder, text, name="kernel.cpp", **options):
    path = folder / name
    path.write_text(PRELUDE + textwrap.dedent(text), encoding="utf-8")
    return ptokit.from_file(path, **options)
