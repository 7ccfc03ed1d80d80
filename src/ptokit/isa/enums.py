"""The compile-time modes that instructions take."""

import enum

from ptokit.ir.cores import Direction as Direction
from ptokit.ir.cores import Peers as Peers
from ptokit.ir.cores import SyncCoreType as SyncCoreType
from ptokit.ir.cores import TileSplitAxis as TileSplitAxis
from ptokit.ir.devices import NotifyOp as NotifyOp
from ptokit.ir.devices import WaitCmp as WaitCmp


class CmpMode(enum.Enum):
    EQ = 0
    NE = 1
    LT = 2
    LE = 3
    GT = 4
    GE = 5


class HistByte(enum.Enum):
    """The byte that THISTOGRAM counts. Byte 0 is the least significant."""

    BYTE_0 = 0
    BYTE_1 = 1
    BYTE_2 = 2
    BYTE_3 = 3


class AtomicType(enum.Enum):
    AtomicNone = 0
    AtomicAdd = 1


class ReduceOp(enum.Enum):
    """How TREDUCE combines the members of a group."""

    Sum = 0
    Max = 1
    Min = 2


class DmaEngine(enum.Enum):
    """What carries an asynchronous transfer between devices."""

    SDMA = 0
    URMA = 1
    RDMA = 2


class RoundMode(enum.Enum):
    """How a conversion rounds."""

    CAST_NONE = 0  # Toward zero from a float to an integer, and otherwise to nearest even.
    CAST_RINT = 1  # To nearest, ties to even.
    CAST_ROUND = 2  # To nearest, ties away from zero.
    CAST_FLOOR = 3
    CAST_CEIL = 4
    CAST_TRUNC = 5
    CAST_ODD = 6  # To the odd neighbour when inexact.
    CAST_HALF_UP = 7  # To nearest, ties upward. Only the formal specification has it.


class SaturationMode(enum.Enum):
    """Whether a conversion clamps to the destination's finite range."""

    ON = 0
    OFF = 1


class Coalesce(enum.Enum):
    """What one index of MGATHER or MSCATTER names."""

    Row = 0
    Elem = 1


class GatherOOB(enum.Enum):
    """What MGATHER does with an index outside the table. Undefined is a fault."""

    Undefined = 0
    Clamp = 1
    Wrap = 2
    Zero = 3


class ScatterOOB(enum.Enum):
    """What MSCATTER does with an index outside the table. Undefined is a fault."""

    Undefined = 0
    Skip = 1
    Clamp = 2
    Wrap = 3


class ScatterAtomicOp(enum.Enum):
    """How MSCATTER combines a value with the table's. Python reserves Ascend's spelling, None."""

    NONE = 0
    Add = 1
    Max = 2
    Min = 3


class ScatterConflict(enum.Enum):
    """Whether MSCATTER must let the last of equal indices win."""

    Default = 0
    Last = 1


class MaskPattern(enum.Enum):
    """Which position of every two or four TGATHER keeps. The name reads from right to left."""

    P0101 = 1
    P1010 = 2
    P0001 = 3
    P0010 = 4
    P0100 = 5
    P1000 = 6
    P1111 = 7


class GatherAxis(enum.Enum):
    """A pattern runs along each ROW, choosing columns, or down each COL, choosing rows."""

    ROW = 0
    COL = 1


class ReluPreMode(enum.Enum):
    """Whether values that leave an Acc tile pass through a ReLU."""

    NoRelu = 0
    NormalRelu = 1


class MxQuantAlg(enum.Enum):
    """The block format that TQUANT makes, and whose rule picks the scale: OCP's or NVIDIA's."""

    OcpMxFp8E4M3 = 0
    NvMxFp8E4M3 = 1
    OcpMxFp4E2M1 = 2
    NvMxFp4E2M1 = 3
    Hif4 = 4


class Layout(enum.Enum):
    """How global memory holds the scales of a or b, a feature map, or filters."""

    MX_A_ND = enum.auto()
    MX_A_DN = enum.auto()
    MX_A_ZZ = enum.auto()
    MX_B_ND = enum.auto()
    MX_B_DN = enum.auto()
    MX_B_NN = enum.auto()
    NC1HWC0 = enum.auto()
    FRACTAL_Z = enum.auto()


class SetFmatrixMode(enum.Enum):
    """Which of two sets of registers TIMG2COL reads, and whether it first fills them itself."""

    FMATRIX_A_AUTO = 0
    FMATRIX_B_AUTO = 1
    FMATRIX_A_MANUAL = 2
    FMATRIX_B_MANUAL = 3
