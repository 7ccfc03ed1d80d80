"""Compiled code, kept on disk for each user. Any entry may be deleted at any time."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).parent.parent
_DIGEST_BYTES = hashlib.sha256().digest_size


def directory() -> Path:
    return Path(os.environ.get("PTOKIT_CACHE_DIR") or platformdirs.user_cache_dir("ptokit"))


@functools.cache
def fingerprint(*parts: str) -> str:
    """A digest of the source of the given files and folders of ptokit."""
    digest = hashlib.sha256()
    for part in parts:
        for path in sorted((_PACKAGE / part).rglob("*.py")) or [_PACKAGE / part]:
            digest.update(path.read_bytes())
    return digest.hexdigest()


def compiler_fingerprint(backend: str) -> str:
    """Covers everything between a program's IR and the back end's code."""
    return fingerprint("dtypes.py", "ir", "isa", "passes", f"backends/{backend}")


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """What `build` returns, from disk if a whole entry for this key is there."""
    name = hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()
    path = directory() / name
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        if entry[:_DIGEST_BYTES] == _seal(name, entry[_DIGEST_BYTES:]):
            return entry[_DIGEST_BYTES:]
    content = build()
    partial = path.with_name(f"{name}.{os.urandom(8).hex()}.partial")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial.write_bytes(_seal(name, content) + content)
        partial.replace(path)
    except OSError:  # A cache that cannot be written only costs time.
        with contextlib.suppress(OSError):
            partial.unlink()
    return content


def _seal(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()
