"""llvmlite's bindings, and the guard that LLVM needs because it aborts the process when memory runs out."""

import mmap

_LIBRARY_BYTES = 256 << 20

__all__ = ["VERSION", "llvm", "require_memory"]


def require_memory(size: int) -> None:
    """Raise unless this much could be allocated now. No page of it is touched."""
    try:
        mmap.mmap(-1, size, access=mmap.ACCESS_COPY).close()
    except OSError:
        raise MemoryError("there is not enough memory to compile and load native code") from None


try:
    import llvmlite
    import llvmlite.binding as llvm
except OSError:  # llvmlite says that its library is missing when there was only no room to map it.
    require_memory(_LIBRARY_BYTES)
    raise

VERSION = f"{llvmlite.__version__} {llvm.llvm_version_info}"
