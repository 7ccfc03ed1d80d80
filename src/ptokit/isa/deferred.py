"""The PTO instructions that ptokit does not have yet."""

from typing import NamedTuple


class Group(NamedTuple):
    title: str
    names: tuple[str, ...]
    instead: str


GROUPS = (
    Group(
        "the instructions between devices",
        ("TPUT", "TGET", "TPUT_ASYNC", "TGET_ASYNC", "TNOTIFY", "TWAIT", "TTEST", "TBROADCAST", "TREDUCE"),
        "move data between devices on the host",
    ),
)

DEFERRED = {
    name: f"{name} is left for later, with {group.title}; {group.instead}" for group in GROUPS for name in group.names
}
