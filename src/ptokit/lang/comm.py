"""The instructions between devices: `pto.comm.TPUT` and the rest."""

from typing import Any


def _intrinsics() -> dict[str, Any]:
    from ptokit.lang.intrinsics import BETWEEN_DEVICES

    return BETWEEN_DEVICES


def __dir__() -> list[str]:
    return sorted(_intrinsics())


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(f"module 'ptokit.lang.comm' has no attribute {name!r}")
    if name not in _intrinsics():
        raise AttributeError(f"pto.comm has no {name}; it has {', '.join(__dir__())}")
    return _intrinsics()[name]
