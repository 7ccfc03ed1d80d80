"""The compile-time modes that instructions take."""

import enum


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
