"""Write a user's file whole or not at all, and keep the permissions of the file that it replaces."""

import contextlib
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file to write, which becomes `path`, or what that links to, if the block ends without an error.

    Where there was no file, it has the permissions that the umask and the directory give.
    """
    path = path.resolve()
    partial, existed = path.with_name(f".ptokit-{os.urandom(8).hex()}.partial"), path.exists()
    # Whoever opened it while it was more open than the old file could go on reading.
    mode = 0o600 if existed else 0o666
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if existed:
            _take_place(partial, path)
        else:
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


if sys.platform == "win32":
    import ctypes

    def _take_place(partial: Path, path: Path) -> None:
        """Unlike a rename, ReplaceFile keeps the old file's access control list."""
        if not ctypes.WinDLL("kernel32", use_last_error=True).ReplaceFileW(
            str(path), str(partial), None, 0, None, None
        ):
            error = ctypes.WinError(ctypes.get_last_error())
            error.filename = str(path)
            raise error

else:

    def _take_place(partial: Path, path: Path) -> None:
        old, written = path.stat(), partial.stat()
        # Only root may give a file away, but anyone may choose among their own groups.
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(partial, owner, group)
        if sys.platform == "linux":
            with contextlib.suppress(OSError):  # A list inherited from the directory, which the old file may not have.
                os.removexattr(partial, "system.posix_acl_access")
        with contextlib.suppress(PermissionError):  # File systems such as FAT have no permissions to keep.
            shutil.copystat(path, partial)  # The mode, and on Linux the access control list.
            os.utime(partial, ns=(written.st_atime_ns, written.st_mtime_ns))
            if partial.stat().st_gid != old.st_gid:  # Another group gets no more than everyone has.
                partial.chmod(stat.S_IMODE(old.st_mode) & ~stat.S_IRWXG | (old.st_mode & stat.S_IRWXO) << 3)
        partial.replace(path)
