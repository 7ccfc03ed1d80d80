"""The simulator words a mend for Python. This says the same in C++."""

import re

from ptokit.errors import KernelError

_ID = "EVENT_ID"
_REWORDINGS = (
    (r"(pto\.(?:set|wait)_flag\(pto\.Pipe\.\w+, pto\.Pipe\.\w+), (\d)\)", rf"\1, {_ID}\2)"),
    (r"pto\.Pipe\.", "PIPE_"),
    (r", or pass the earlier one's event as wait=", ", or pass the earlier one's Event to the later"),
    (r"conflict=pto\.", "the template argument pto."),
    (r"declare it with pad=(?:pto\.)?PadValue\.", "declare it with PadValue::"),
    (r"declare it with loc=pto\.", "declare it with pto."),
    (r"declare it as \((\d+), (\d+)\)", r"declare it as \1 × \2"),
    (r"; leave both out to get those", "; declare it as a TileLeft, TileRight or TileAcc"),
    (r"has layout (\w+) and inner_layout (\w+)", r"has BLayout::\1 and SLayout::\2"),
    (r"(^|: )(?=of line \d)", r"\1the tile "),
    (r"\bset_valid\b", "SetValidShape"),
    (r"pto\.core_id\(\)", "get_block_idx()"),
    (r"pto\.subcore_id\(\)", "get_subblockid()"),
    (r"pto\.SYNCALL\(pto\.(SyncCoreType\.\w+)\)", r"SYNCALL<pto.\1>()"),
    (r"pto\.([A-Z]\w+)\.(?=[\w{])", r"\1::"),
    (r"\bpto\.(?=\w)", ""),
)
# Each chip has its own pair of calls for a flag between cores.
_CORE_FLAGS = {
    "a2a3": {"set_core_flag": "ffts_cross_core_sync", "wait_core_flag": "wait_flag_dev"},
    "a5": {"set_core_flag": "set_intra_block", "wait_core_flag": "wait_intra_block"},
}


def in_cpp(error: KernelError, target: str) -> KernelError:
    message = re.sub(r"\b(?:set|wait)_core_flag\b", lambda match: _CORE_FLAGS[target][match[0]], error.message)
    for pattern, replacement in _REWORDINGS:
        message = re.sub(pattern, replacement, message)
    return KernelError(message, error.location, error.related)
