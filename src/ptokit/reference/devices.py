"""What the pages of `pto.comm` need beyond the declarations: an example, and the C++."""

import textwrap

from ptokit.isa.devices import PREFIX
from ptokit.reference.example import IMPORTS

DEVICES = 3
_PROGRAM = """\
{imports}

@pto.kernel
def example(dst: pto.Tensor, src: pto.Tensor, flags: pto.Tensor):
    me = pto.device_id()
{body}

src = np.arange(1, {count}, dtype=np.int32).reshape({devices}, {read}, 2)
dst = np.zeros(({devices}, {written}, 2), np.int32)
flags = np.zeros(({devices}, 1), np.int32)
example.run(dst, src, flags, devices={devices}, backend="sim")
print(dst.tolist())
"""
_STAGE = "stage = pto.Tile(np.int32, (1, 8))\n"
_RIGHT = "right = (me + 1) % pto.device_count()\n"
_SESSION = f"""{_RIGHT}\
scratch = pto.Tile(np.uint8, (1, 256))
session = pto.comm.BuildAsyncSession(scratch, flags)
"""
_SIGNALLED = f"""{_STAGE}\
if me == 0:
    pto.comm.TPUT(dst.on(1), src, stage)
    pto.comm.TNOTIFY(flags.on(1), 1, pto.NotifyOp.AtomicAdd)
if me == 1:
"""
_FORWARD = "    pto.comm.TPUT(dst.on(2), dst, stage)"


def _rooted(members: str, call: str) -> str:
    return f"{_STAGE}if me == 1:\n    group = pto.comm.ParallelGroup({members}, root=1)\n    {call}"


# Each body, with the rows of src and of dst on one device.
_EXAMPLES = (
    (f"{_STAGE}{_RIGHT}pto.comm.TPUT(dst.on(right), src, stage)", 1, 1),
    (f"{_STAGE}{_RIGHT}pto.comm.TGET(dst, src.on(right), stage)", 1, 1),
    (f"{_SESSION}event = pto.comm.TPUT_ASYNC(dst.on(right), src, session)\nevent.Wait(session)", 1, 1),
    (f"{_SESSION}event = pto.comm.TGET_ASYNC(dst, src.on(right), session)\nevent.Wait(session)", 1, 1),
    (f"{_SIGNALLED}    pto.comm.TWAIT(flags, 1, pto.WaitCmp.GE)\n{_FORWARD}", 1, 1),
    (f"{_SIGNALLED}    while not pto.comm.TTEST(flags, 1, pto.WaitCmp.GE):\n        pass\n{_FORWARD}", 1, 1),
    (_rooted("dst", "pto.comm.TBROADCAST(group, src, stage)"), 1, 1),
    (_rooted("src", "pto.comm.TGATHER(group, dst, stage)"), 1, DEVICES),
    (_rooted("dst", "pto.comm.TSCATTER(group, src, stage)"), DEVICES, 1),
    (
        _rooted(
            "src", "acc = pto.Tile(np.int32, (1, 8))\n    pto.comm.TREDUCE(group, dst, acc, stage, op=pto.ReduceOp.Sum)"
        ),
        1,
        1,
    ),
)
PROGRAMS = [
    _PROGRAM.format(
        imports=IMPORTS,
        body=textwrap.indent(body, "    "),
        devices=DEVICES,
        count=DEVICES * read * 2 + 1,
        read=read,
        written=written,
    )
    for body, read, written in _EXAMPLES
]

_CPP = {
    "TPUT": "comm::TPUT<atomic>(dst, src, stage[, second_stage]);",
    "TGET": "comm::TGET(dst, src, stage[, second_stage]);",
    "BuildAsyncSession": "comm::AsyncSession session;\ncomm::BuildAsyncSession(scratch, workspace, session);",
    "TPUT_ASYNC": "comm::AsyncEvent event = comm::TPUT_ASYNC<engine>(dst, src, session);",
    "TGET_ASYNC": "comm::AsyncEvent event = comm::TGET_ASYNC<engine>(dst, src, session);",
    "TNOTIFY": "comm::TNOTIFY(signal, value, op);",
    "TWAIT": "comm::TWAIT(signal, value, cmp);",
    "TTEST": "bool holds = comm::TTEST(signal, value, cmp);",
    "ParallelGroup": "comm::ParallelGroup<View> group(members, count, root);",
    "TBROADCAST": "comm::TBROADCAST(group, src, stage[, second_stage]);",
    "TGATHER": "comm::TGATHER(group, dst, stage[, second_stage]);",
    "TSCATTER": "comm::TSCATTER(group, src, stage[, second_stage]);",
    "TREDUCE": "comm::TREDUCE(group, dst, acc, stage[, second_stage], op);",
}


def cpp_of(name: str) -> str:
    return _CPP[name.removeprefix(PREFIX)]
