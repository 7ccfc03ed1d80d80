"""What an object holds at one moment, one level deep: enough to see that it has changed, and to change it back."""

import array
import collections
import itertools
import operator
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from ptokit.lang.compile_time.constants import attributes_of, same, slots_of, stored

_SEQUENCES = (list, collections.deque)
_BUFFERS = (bytearray, array.array)
ARRAYS = (np.ndarray, np.void)  # An element of a structured array is a view of it.
_CONTAINERS = (*_SEQUENCES, *_BUFFERS, *ARRAYS, dict, set)
_BOOKKEEPING = ("__slotnames__", "__annotations__", "__annotations_cache__")  # Python adds these to a class on demand.


class Contents(NamedTuple):
    parts: list[Any]  # Elements, or keys and values by turns.
    attributes: dict[str, Any]
    raw: Any = None  # An array's type, shape and bytes, or an object's class.

    def is_same(self, other: "Contents") -> bool:
        return (
            self.raw == other.raw
            and _all_same(self.parts, other.parts)
            and self.attributes.keys() == other.attributes.keys()
            and _all_same(self.attributes.values(), other.attributes.values())
        )


def _all_same(new: Any, old: Any) -> bool:
    return len(new) == len(old) and (all(map(operator.is_, new, old)) or all(map(same, new, old)))


def can_change(value: Any) -> bool:
    return isinstance(value, _CONTAINERS) or bool(type(value).__dictoffset__ or slots_of(type(value)))


def contents_of(value: Any) -> Contents:
    """Reads through the built-in base class, so that no code of a subclass runs."""
    kind = type(value)
    if kind is list or kind is set:
        return Contents(list(value), {})
    if kind is FunctionType:
        keywords = _by_turns(value.__kwdefaults__ or {})
        return Contents([value.__code__, value.__defaults__, *keywords], dict(value.__dict__))
    if isinstance(value, type):
        return Contents([], {name: member for name, member in vars(value).items() if name not in _BOOKKEEPING})
    attributes = attributes_of(value)
    if isinstance(value, dict):
        return Contents(_by_turns(value), attributes)
    if isinstance(value, ARRAYS):
        plain = np.asarray(value)
        return Contents(plain.ravel().tolist() if plain.dtype.hasobject else [], attributes, _raw(plain))
    if isinstance(value, _BUFFERS):
        return Contents([], attributes, bytes(memoryview(value)))
    parts = list(stored(value)) if isinstance(value, (*_SEQUENCES, set, tuple, frozenset)) else []
    return Contents(parts, attributes, kind)


def _by_turns(mapping: dict[Any, Any]) -> list[Any]:
    items = (collections.OrderedDict if isinstance(mapping, collections.OrderedDict) else dict).items(mapping)
    return list(itertools.chain.from_iterable(items))


def _raw(values: Any) -> tuple[Any, ...]:
    return values.dtype, values.shape, values.tobytes()


def restore(value: Any, before: Contents) -> None:
    if isinstance(value, type):
        for name in contents_of(value).attributes.keys() - before.attributes.keys():
            type.__delattr__(value, name)
        for name, member in before.attributes.items():
            if vars(value).get(name, before) is not member:
                type.__setattr__(value, name, member)
        return
    _restore_attributes(value, dict(before.attributes))
    if isinstance(value, ARRAYS):
        dtype, shape, data = before.raw
        if (value.dtype, value.shape) == (dtype, shape) and not dtype.hasobject:
            np.asarray(value)[...] = np.frombuffer(data, dtype).reshape(shape)
    elif isinstance(value, _BUFFERS):
        value[:] = array.array(value.typecode, before.raw) if isinstance(value, array.array) else before.raw
    elif isinstance(value, dict):
        base = collections.OrderedDict if isinstance(value, collections.OrderedDict) else dict
        base.clear(value)
        base.update(value, zip(before.parts[::2], before.parts[1::2], strict=True))
    elif isinstance(value, (*_SEQUENCES, set)):
        value.clear()
        (value.update if isinstance(value, set) else value.extend)(before.parts)


def _restore_attributes(value: Any, attributes: dict[str, Any]) -> None:
    present = attributes_of(value)
    for slot in slots_of(type(value)):
        if slot.__name__ in attributes:
            slot.__set__(value, attributes.pop(slot.__name__))
        elif slot.__name__ in present:
            slot.__delete__(value)
    if type(value).__dictoffset__:
        own = object.__getattribute__(value, "__dict__")
        own.clear()
        own.update(attributes)
