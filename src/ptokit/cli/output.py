"""The .npz file that `-o` names."""

import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ptokit.dtypes import BF16, F32, F64, I64
from ptokit.replacing import replacing


def check_output(path: Path, inputs: Sequence[Path] = ()) -> None:
    """Raise unless results may be written there."""
    if path.exists() and any(map(path.samefile, inputs)):
        raise ValueError(f"{path} is an input; write the results to another file")
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file; -o takes the name of a .npz file")
    if path.suffix == ".npy":
        raise ValueError(f"the results are several arrays; name the output {path.with_suffix('.npz')}")
    if path.is_symlink() and os.path.islink(os.path.realpath(path)):
        raise ValueError(f"{path} is a loop of symbolic links")
    if not path.resolve().parent.is_dir() or not os.access(path.resolve().parent, os.W_OK):
        raise ValueError(f"{path} cannot be written: its directory is missing or read-only")
    if path.exists() and path.stat().st_size and not _holds_results(path):
        raise FileExistsError(f"{path} is not a file of results as ptokit wrote it; move it away, or use another name")


def save(path: Path, arrays: dict[str, Any]) -> None:
    check_output(path)  # The work may have taken long enough for a file to appear.
    with replacing(path) as file:
        np.savez(file, **{name: _nameable(array) for name, array in arrays.items()})


def _nameable(array: Any) -> Any:
    """The .npy format has no name for bfloat16, which float32 holds exactly."""
    return array.astype(F32) if array.dtype == BF16 else array


def _holds_results(path: Path) -> bool:
    """Whether the file has exactly the arrays that `save` is given, stored as it stores them."""
    from ptokit.ops.chunked.formats.npy import read_header

    try:
        with zipfile.ZipFile(path) as archive:
            members = [(member.filename, member.compress_type) for member in archive.infolist()]
            names = [name for name, compression in members if compression == zipfile.ZIP_STORED]
            if len(members) != 2 or names not in (["values.npy", "indices.npy"], ["q.npy", "values.npy"]):
                return False
            (first_shape, _, first_type), (shape, _, dtype) = (read_header(path, archive.open(name)) for name in names)
    except (zipfile.BadZipFile, ValueError, TypeError, RuntimeError):
        return False
    if names[0] == "q.npy":
        return first_type == F64 and first_shape == shape[:1]
    return dtype == I64 and first_shape == shape
