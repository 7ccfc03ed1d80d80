"""The formats that the commands read. A file's first bytes say which it has, or failing that its suffix."""

from __future__ import annotations

import importlib
from pathlib import Path

from ptokit.ops.chunked.formats.npy import open_npy
from ptokit.ops.chunked.formats.stored import Stored, check_regular

__all__ = ["Stored", "open_array"]

_SIGNATURES = {b"\x93NUM": "npy", b"PK\3\4": "npz", b"PK\5\6": "npz", b"PAR1": "parquet"}
_SUFFIXES = ("npy", "npz", "safetensors", "parquet")
_LIBRARIES = {"safetensors": "safetensors", "parquet": "pyarrow"}  # By the format, which is also the extra's name.


def open_array(path: Path, name: str | None = None) -> Stored:
    """The file's array or column of that name, or its only one."""
    kind = _format_of(path)
    if kind == "npy":
        if name is not None:
            raise ValueError(f"{path} is a .npy file, whose one array has no name; leave out --name")
        return open_npy(path)
    try:
        reader = importlib.import_module(f"{__name__}.{kind}")
    except ModuleNotFoundError as error:
        if kind not in _LIBRARIES or (error.name or "").partition(".")[0] != _LIBRARIES[kind]:
            raise
        raise ValueError(
            f"reading {path} needs {_LIBRARIES[kind]}; run pip install {_LIBRARIES[kind]}, or install ptokit[{kind}]"
        ) from None
    found: Stored = reader.open_named(path, name)
    return found


def _format_of(path: Path) -> str:
    check_regular(path)
    with path.open("rb") as file:
        head = file.read(9)
    if head[:4] in _SIGNATURES:
        return _SIGNATURES[head[:4]]
    if head[4:] == b"\0\0\0\0{":  # The length of a header in JSON, and its start.
        return "safetensors"
    if (suffix := path.suffix[1:].lower()) in _SUFFIXES:
        return suffix
    looks = "looks like a pickle, which is never loaded" if head[:1] == b"\x80" else "is in no format that ptokit reads"
    raise ValueError(f"{path} {looks}; save the data as .npy, .npz, .safetensors or Parquet")
