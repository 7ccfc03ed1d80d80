"""When code that was compiled for one compile-time value may serve for another."""

import collections
import enum
import struct
from collections.abc import Hashable
from types import BuiltinMethodType, EllipsisType, MemberDescriptorType, MethodType, NoneType
from typing import Any

import numpy as np

from ptokit.dtypes import ELEMENT_TYPES, F8_E8M0

_EXACT = frozenset(
    (NoneType, EllipsisType, bool, int, str, bytes, *(type(dtype) for dtype in (*ELEMENT_TYPES, F8_E8M0)))
)
# Objects of these types never change, refer to nothing that does, and run none of the user's code.
ATOMS = _EXACT | {float, complex, range, *(dtype.type for dtype in (*ELEMENT_TYPES, F8_E8M0))}
_COLLECTIONS = (tuple, list, set, frozenset, collections.deque)
_MOST_DEPTH = 16  # Below it an object stands for itself, which ends a cycle.


class _Identity:
    """Equal only for one object, which it keeps alive so that no other takes its address."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


def constant_key(value: Any, depth: int = 0) -> Hashable:
    """Equal only for values that no kernel can tell apart. `==` is too lax: 1 == 1.0 == True, and 0.0 == -0.0."""
    kind: Any = type(value)
    if kind in _EXACT or isinstance(value, enum.Enum):
        return kind, value
    if kind is float:
        return struct.pack("d", value)
    if isinstance(value, np.generic) and kind is not np.void:
        return kind, value.dtype, value.tobytes()
    if kind is BuiltinMethodType:
        return kind, value
    if depth < _MOST_DEPTH:
        if kind is MethodType:
            return kind, value.__func__, _Identity(value.__self__)
        if isinstance(value, tuple | frozenset):
            parts = (*stored(value), *attributes_of(value).items()) if kind.__dictoffset__ else stored(value)
            return kind, *[constant_key(part, depth + 1) for part in parts]
        if kind.__hash__ is not None and kind.__eq__ is not object.__eq__ and _is_hashable(value):
            attributes = attributes_of(value)
            return kind, value, constant_key(tuple(attributes.items()), depth + 1) if attributes else repr(value)
    return _Identity(value)


def _is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def same(new: Any, old: Any) -> bool:
    if new is old:
        return True
    if type(new) is type(old) is np.ndarray:  # Such as `table.T`, which is a new view each time.
        return bool(new.__array_interface__ == old.__array_interface__)
    return type(new) is type(old) and constant_key(new) == constant_key(old)


def stored(value: Any) -> Any:
    """The elements of a tuple, list or set, whatever a subclass's own `__iter__` would give."""
    if type(value) in _COLLECTIONS:
        return value
    return tuple(next(base for base in _COLLECTIONS if isinstance(value, base)).__iter__(value))


def slots_of(kind: type) -> list[MemberDescriptorType]:
    classes = (base for base in kind.__mro__ if "__slots__" in vars(base))
    return [member for base in classes for member in vars(base).values() if isinstance(member, MemberDescriptorType)]


def attributes_of(value: Any) -> dict[str, Any]:
    """What an object itself holds, read without running any of its class's code."""
    kind = type(value)
    attributes = dict(object.__getattribute__(value, "__dict__")) if kind.__dictoffset__ else {}
    for slot in slots_of(kind):
        try:
            attributes[slot.__name__] = slot.__get__(value)
        except AttributeError:
            continue
    return attributes
