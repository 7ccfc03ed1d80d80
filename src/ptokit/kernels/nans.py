"""The treatments of NaN that every target's rank selection shares."""

import enum


class Nans(enum.Enum):
    """What NaNs in a row do to the rank that is asked for."""

    ORDERED = enum.auto()  # Nothing: they are the greatest values.
    PROPAGATE = enum.auto()  # The answer is the first of them.
    MEDIAN_OF_REST = enum.auto()  # The rank is the lower middle of the other values.
