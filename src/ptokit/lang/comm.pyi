# Written by tools/gen_reference.py from the declarations in ptokit.isa. Do not edit.
# fmt: off
# isort: skip_file
# ruff: noqa: F401
from collections.abc import Sequence
from typing import SupportsFloat, SupportsIndex, TypeAlias, overload

from ptokit.ir import Event, PadValue, Pipe
from ptokit.lang.types import AsyncEvent, ConvTile, Fifo, Group, Session, Tensor, Tile
from ptokit.isa.enums import AtomicType as AtomicType
from ptokit.isa.enums import CmpMode as CmpMode
from ptokit.isa.enums import Coalesce as Coalesce
from ptokit.isa.enums import Direction as Direction
from ptokit.isa.enums import DmaEngine as DmaEngine
from ptokit.isa.enums import GatherAxis as GatherAxis
from ptokit.isa.enums import GatherOOB as GatherOOB
from ptokit.isa.enums import HistByte as HistByte
from ptokit.isa.enums import Layout as Layout
from ptokit.isa.enums import MaskPattern as MaskPattern
from ptokit.isa.enums import MxQuantAlg as MxQuantAlg
from ptokit.isa.enums import NotifyOp as NotifyOp
from ptokit.isa.enums import Peers as Peers
from ptokit.isa.enums import ReduceOp as ReduceOp
from ptokit.isa.enums import ReluPreMode as ReluPreMode
from ptokit.isa.enums import RoundMode as RoundMode
from ptokit.isa.enums import SaturationMode as SaturationMode
from ptokit.isa.enums import ScatterAtomicOp as ScatterAtomicOp
from ptokit.isa.enums import ScatterConflict as ScatterConflict
from ptokit.isa.enums import ScatterOOB as ScatterOOB
from ptokit.isa.enums import SetFmatrixMode as SetFmatrixMode
from ptokit.isa.enums import SyncCoreType as SyncCoreType
from ptokit.isa.enums import TileSplitAxis as TileSplitAxis
from ptokit.isa.enums import WaitCmp as WaitCmp

_Wait: TypeAlias = Event | Sequence[Event | None] | None

def TPUT(
    dst: Tensor, src: Tensor, stage: Tile, second_stage: Tile | None = None, atomic: AtomicType = AtomicType.AtomicNone,
    *, wait: _Wait = None
) -> Event:
    """Copy a view of this device's memory to a peer's, or with AtomicAdd add it there.

    src is on this device, and the two views have one shape. Atomics take integers and 16- to 64-bit floats; on
    the chips, int8, int16, int32, uint32, float16, bfloat16, float32. The data pass through stage in chunks of
    its valid region, and leave its contents undefined. With a second tile of the same type and shape, one chunk
    is loaded while the one before is stored. It loads on MTE2 and stores on MTE3, and MTE2 then waits for the
    last store. It uses flags 0 and 1 between the pipes that it runs on, so a manual kernel leaves none of those
    set across it.
    """
def TGET(dst: Tensor, src: Tensor, stage: Tile, second_stage: Tile | None = None, *, wait: _Wait = None) -> Event:
    """Copy a view of a peer's memory to this device's.

    dst is on this device, and the two views have one shape. The data pass through stage in chunks of its valid
    region, and leave its contents undefined. With a second tile of the same type and shape, one chunk is loaded
    while the one before is stored. It loads on MTE2 and stores on MTE3, and MTE2 then waits for the last store.
    It uses flags 0 and 1 between the pipes that it runs on, so a manual kernel leaves none of those set across
    it.
    """
def BuildAsyncSession(scratch: Tile, workspace: Tensor) -> Session:
    """Make a session, through which a core starts asynchronous transfers.

    scratch is a Vec tile of at least 8 bytes, which the session keeps for itself. On a chip, workspace is the
    memory that the host's SdmaWorkspaceManager has set up. Here nothing reads it.
    """
def TPUT_ASYNC(
    dst: Tensor, src: Tensor, session: Session, engine: DmaEngine = DmaEngine.SDMA, *, wait: _Wait = None
) -> AsyncEvent:
    """Start copying a view of this device's memory to a peer's.

    src is on this device. The two views have one shape, and each is one run of adjacent elements. It returns an
    event. Until event.Wait(session) has returned, or event.Test(session) has given True, nothing may write src or
    touch dst, and no signal stands for the data. That is so in automatic mode too. A wait covers the session's
    earlier transfers as well. An event is an integer, and 0 stands for none. a2a3 has only the SDMA engine, and
    only that one is exported.
    """
def TGET_ASYNC(
    dst: Tensor, src: Tensor, session: Session, engine: DmaEngine = DmaEngine.SDMA, *, wait: _Wait = None
) -> AsyncEvent:
    """Start copying a view of a peer's memory to this device's.

    dst is on this device. The two views have one shape, and each is one run of adjacent elements. It returns an
    event. Until event.Wait(session) has returned, or event.Test(session) has given True, nothing may write src or
    touch dst, and no signal stands for the data. That is so in automatic mode too. A wait covers the session's
    earlier transfers as well. An event is an integer, and 0 stands for none. a2a3 has only the SDMA engine, and
    only that one is exported.
    """
def TNOTIFY(signal: Tensor, value: SupportsIndex, op: NotifyOp, *, wait: _Wait = None) -> None:
    """Add a value to an int32 signal in a peer's memory, or set the signal to it.

    signal is a view of one element, such as flags[0:1].on(peer). It may be on this device too. It runs on the
    scalar unit, so it can overtake a store. In automatic mode the core first finishes all of its work. A manual
    kernel passes the store's event as wait=, or calls pipe_barrier(pto.Pipe.ALL). Afterwards every pipe of the
    core is idle.
    """
def TWAIT(signal: Tensor, value: SupportsIndex, cmp: WaitCmp, *, wait: _Wait = None) -> None:
    """Hold the core until every element of an int32 signal compares so with a value.

    signal is on this device, and is left as it is. The core may then rely on what came before those TNOTIFYs
    without which the comparison could not hold.
    """
def TTEST(signal: Tensor, value: SupportsIndex, cmp: WaitCmp) -> bool:
    """Whether every element of an int32 signal compares so with a value. It does not wait.

    signal is on this device, and is left as it is. The core may then rely on what came before those TNOTIFYs
    without which the comparison could not hold.
    """
def TBROADCAST(
    group: Group, src: Tensor, stage: Tile, second_stage: Tile | None = None, *, wait: _Wait = None
) -> Event:
    """Copy a view of the root's memory to every member of a group.

    Only the root calls it. The other devices need a signal of their own to know when it may start, or has ended.
    The data pass through stage in chunks of its valid region, and leave its contents undefined. With a second
    tile of the same type and shape, one chunk is loaded while the one before is stored. It loads on MTE2 and
    stores on MTE3, and MTE2 then waits for the last store. It uses flags 0 and 1 between the pipes that it runs
    on, so a manual kernel leaves none of those set across it.
    """
def TGATHER(group: Group, dst: Tensor, stage: Tile, second_stage: Tile | None = None, *, wait: _Wait = None) -> Event:
    """Copy the H rows of each member r of a group to the root's dst, from row r × H on.

    Only the root calls it. The other devices need a signal of their own to know when it may start, or has ended.
    The data pass through stage in chunks of its valid region, and leave its contents undefined. With a second
    tile of the same type and shape, one chunk is loaded while the one before is stored. It loads on MTE2 and
    stores on MTE3, and MTE2 then waits for the last store. It uses flags 0 and 1 between the pipes that it runs
    on, so a manual kernel leaves none of those set across it.
    """
def TSCATTER(group: Group, src: Tensor, stage: Tile, second_stage: Tile | None = None, *, wait: _Wait = None) -> Event:
    """Copy H rows of the root's src, from row r × H on, to each member r of a group.

    Only the root calls it. The other devices need a signal of their own to know when it may start, or has ended.
    The data pass through stage in chunks of its valid region, and leave its contents undefined. With a second
    tile of the same type and shape, one chunk is loaded while the one before is stored. It loads on MTE2 and
    stores on MTE3, and MTE2 then waits for the last store. It uses flags 0 and 1 between the pipes that it runs
    on, so a manual kernel leaves none of those set across it.
    """
def TREDUCE(
    group: Group, dst: Tensor, acc: Tile, stage: Tile, second_stage: Tile | None = None, *, op: ReduceOp,
    wait: _Wait = None
) -> Event:
    """Combine the members of a group, element by element, into the root's dst.

    Only the root calls it. The other devices need a signal of their own to know when it may start, or has ended.
    The data pass through stage in chunks of its valid region, and leave its contents undefined. With a second
    tile of the same type and shape, one chunk is loaded while the one before is stored. It loads on MTE2 and
    stores on MTE3, and MTE2 then waits for the last store. It uses flags 0 and 1 between the pipes that it runs
    on, so a manual kernel leaves none of those set across it.
    """
def ParallelGroup(members: Tensor | Sequence[Tensor], root: SupportsIndex) -> Group:
    """Name the members of a collective: one view on every device, or a list of views.

    The members have one type and shape. root is the position of the one on the calling device.
    """
