"""Compiled code, kept on disk for each user. Any entry may be deleted at any time."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

MOST_ENTRIES = 2048
MOST_BYTES = 256 << 20
_SUFFIX = ".ptokit-code"  # No other file in the folder is ever removed.
_PACKAGE = Path(__file__).parent.parent
_DIGEST_BYTES = hashlib.sha256().digest_size


def directory() -> Path:
    if chosen := os.environ.get("PTOKIT_CACHE_DIR"):
        return Path(chosen)
    import platformdirs  # With what it imports, a tenth of the time that importing ptokit would take.

    return Path(platformdirs.user_cache_dir("ptokit"))


@functools.cache
def fingerprint(*parts: str) -> str:
    """A digest of the source of the given files and folders of ptokit."""
    digest = hashlib.sha256()
    for part in parts:
        top = str(_PACKAGE / part)
        # Every process does this for hundreds of files, for which pathlib takes several times as long.
        files = [os.path.join(folder, name) for folder, _, names in os.walk(top) for name in names]
        for source in sorted(file for file in files if file.endswith(".py")) or [top]:
            with open(source, "rb", buffering=0) as stream:
                digest.update(stream.read())
    return digest.hexdigest()


def compiler_fingerprint(backend: str) -> str:
    """Covers everything between a program's IR and the back end's code."""
    return fingerprint("dtypes.py", "ir", "isa", "passes", f"backends/{backend}")


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """What `build` returns, from disk if a whole entry for this key is there."""
    name = hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()
    path = directory() / (name + _SUFFIX)
    content = _read(path)
    if content is None:
        content = build()
        _write(path, content)
        if name.startswith("0"):  # One new entry in sixteen, so that few first calls pay for listing the folder.
            _prune(path.parent)
    return content


def _seal(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


def _read(path: Path) -> bytes | None:
    content = None
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        if entry[:_DIGEST_BYTES] == _seal(path, entry[_DIGEST_BYTES:]):
            content = entry[_DIGEST_BYTES:]
            os.utime(path)  # Pruning goes by the time of last use.
    return content


def _write(path: Path, content: bytes) -> None:
    partial = path.with_suffix(f".{os.urandom(8).hex()}.partial{_SUFFIX}")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial.write_bytes(_seal(path, content) + content)
        partial.replace(path)
    except OSError:  # A cache that cannot be written only costs time.
        with contextlib.suppress(OSError):
            partial.unlink()


def _prune(folder: Path) -> None:
    """Keep the entries that were used last. Other processes may be reading and pruning at the same time."""
    entries = []
    for path in folder.glob(f"*{_SUFFIX}"):
        with contextlib.suppress(OSError):
            status = path.stat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for count, (_, size, path) in enumerate(sorted(entries, reverse=True), 1):
        total += size
        if count > MOST_ENTRIES or total > MOST_BYTES:
            with contextlib.suppress(OSError):
                path.unlink()
