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
