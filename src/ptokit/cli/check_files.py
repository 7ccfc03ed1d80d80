"""The arguments that `ptokit check` reads or makes up, and the arrays that it writes."""

import hashlib
import io
import math
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ptokit.backends.export_files import check_free
from ptokit.backends.sim.timing.report import PICTURES
from ptokit.dtypes import BF16, BOOL, ELEMENT_TYPES, F32, Array, DType, is_float
from ptokit.ops.chunked.formats.npy import open_npy
from ptokit.replacing import replacing

ARRAYS = "arrays.npz"
MOST_RANDOM_BYTES = 1 << 30
# Random integers are small, so that they can serve as indices and counts.
INTEGER_BOUND = 16
_SHORT_NAMES = {"bfloat": "bf", "float": "f", "uint": "u", "int": "i"}
_STAMP = b"ptokit "


def _type_names() -> dict[str, DType]:
    """Each by its NumPy name, and in short, as f16, bf16, i32, u8 or f8_e5m2."""
    short = {re.sub("^[a-z]+", lambda word: _SHORT_NAMES.get(word[0], word[0]), t.name): t for t in ELEMENT_TYPES}
    return short | {dtype.name: dtype for dtype in ELEMENT_TYPES} | {"half": short["f16"], "bf16": BF16}


def value_of(text: str, seed: int) -> Any:
    if text.lower().endswith(".npy"):
        file = open_npy(Path(text))
        return np.load(file.path, allow_pickle=False)
    if match := re.fullmatch(r"(\w+)\[([^]]*)\]", text):
        return _random(match[1], match[2], seed)
    if text in ("true", "false"):
        return text == "true"
    for parse in (int, lambda text: int(text, 0), float):
        try:
            return parse(text)
        except ValueError:
            continue
    if text.startswith("-"):
        raise ValueError(f"there is no option {text}")
    raise ValueError(f"{text!r} is not a .npy file, a type and shape such as f16[4096], or a number")


def _random(type_name: str, extents: str, seed: int) -> Array:
    types = _type_names()
    if type_name not in types:
        raise ValueError(f"{type_name} is not an element type; use {', '.join(list(types)[: len(ELEMENT_TYPES)])}")
    if not re.fullmatch(r" *\d+ *([,x] *\d+ *)*", extents):
        raise ValueError(f"[{extents}] is not a shape, such as [4096] or [64,128]")
    dtype, shape = types[type_name], tuple(map(int, re.split("[,x]", extents)))
    if math.prod(shape) * dtype.itemsize > MOST_RANDOM_BYTES:
        raise ValueError(f"{type_name}[{extents}] is too large to simulate; keep to {MOST_RANDOM_BYTES >> 30} GiB")
    generator = np.random.default_rng(seed)
    if is_float(dtype):
        return generator.standard_normal(shape, F32).astype(dtype)
    return generator.integers(2 if dtype == BOOL else INTEGER_BOUND, size=shape, dtype=np.uint8).astype(dtype)


def check_output(directory: Path) -> None:
    """Raise unless the results may be written there."""
    if directory.exists() and not directory.is_dir():
        raise ValueError(f"{directory} is not a directory")
    check_free(directory, PICTURES)
    path = directory / ARRAYS
    if path.is_symlink() or (path.exists() and not _is_ours(path)):
        raise FileExistsError(f"{path} is not as ptokit wrote it; move it away, or use another directory")


def _digest(archive: zipfile.ZipFile) -> bytes:
    members = [(member.filename, member.CRC, member.file_size) for member in archive.infolist()]
    return _STAMP + hashlib.sha256(repr(members).encode()).hexdigest()[:16].encode()


def _is_ours(path: Path) -> bool:
    if not path.is_file() or not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return archive.comment == _digest(archive)


def save_arrays(directory: Path, values: Mapping[str, Any]) -> Path:
    """Each array under its parameter's name. The format has no names for the narrow floats, so they are widened."""
    check_output(directory)
    with replacing(directory / ARRAYS) as file, zipfile.ZipFile(file, "w") as archive:
        for name, value in values.items():
            if isinstance(value, np.ndarray):
                content = io.BytesIO()
                np.save(content, value if value.dtype.kind in "biu" or value.dtype.char in "efd" else value.astype(F32))
                archive.writestr(f"{name}.npy", content.getvalue())
        archive.comment = _digest(archive)
    return directory / ARRAYS
