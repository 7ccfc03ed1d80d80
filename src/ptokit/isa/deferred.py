"""The PTO instructions that ptokit does not have yet."""

from typing import NamedTuple


class Group(NamedTuple):
    title: str
    names: tuple[str, ...]
    instead: str


GROUPS = (
    Group(
        "the instructions between devices",
        ("TPUT", "TGET", "TPUT_ASYNC", "TGET_ASYNC", "TNOTIFY", "TWAIT", "TTEST", "TBROADCAST", "TREDUCE", "GMOV"),
        "move data between devices on the host",
    ),
    Group(
        "the convolution instructions",
        ("TIMG2COL", "SETFMATRIX", "SET_IMG2COL_RPT", "SET_IMG2COL_PADDING"),
        "build the patches with TLOAD or MGATHER",
    ),
    Group("random numbers", ("TRANDOM",), "pass them in a tensor, or hash a TCI counter"),
    Group(
        "the MX and 4-bit forms",
        tuple(f"{stem}_MX{suffix}" for stem in ("TMATMUL", "TGEMV") for suffix in ("", "_ACC", "_BIAS")),
        "scale the operands yourself and use TMATMUL or TGEMV",
    ),
)

DEFERRED = {
    name: f"{name} is left for later, with {group.title}; {group.instead}" for group in GROUPS for name in group.names
}
