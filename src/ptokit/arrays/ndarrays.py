"""Subclasses of NumPy's array, whose masks are heeded and whose attributes are handed on to the values."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ptokit.arrays.adapted import Adapted, is_instance, with_mask, would_lose
from ptokit.dtypes import Array


def has_mask(x: Any) -> bool:
    return isinstance(getattr(x, "mask", None), np.ndarray | np.bool_)


def unit_of(x: Any) -> str | None:
    """Its unit, in words. Libraries of units agree on these two names."""
    units = (getattr(x, name, None) for name in ("unit", "units"))
    return next((f"the unit '{unit}'" for unit in units if unit is not None), None)


def carried_by(x: Array) -> str | None:
    """What an array's plain view lacks, in words."""
    return unit_of(x) or next((f"the attribute '{name}'" for name in _attributes(x)), None)


def adapt(x: Array, name: str) -> Adapted:
    adapted, like, attributes = Adapted(np.asarray(x)), x, _attributes(x)
    if is_instance(x, "numpy.ma", "MaskedArray"):
        for_the_mask = vars(np.ma.array(0))
        attributes = {attribute: value for attribute, value in attributes.items() if attribute not in for_the_mask}
        adapted = with_mask(adapted.array, _mask(x))
        like = np.ma.getdata(x) if type(x) is np.ma.MaskedArray else np.ma.filled(np.empty_like(x, shape=(0,)))
    elif has_mask(x) and hasattr(x, "unmasked"):  # As astropy's arrays have.
        return replace(with_mask(np.asarray(x.unmasked), _mask(x)), like=adapt(x.unmasked, name).like)
    if not attributes and not carried_by(like):
        return adapted
    if lost := _not_handed_on(x, attributes, like):
        raise would_lose(name, lost, f"pass np.asarray({name})")
    return replace(adapted, like=like)


def _not_handed_on(x: Array, attributes: dict[str, Any], like: Array) -> str | None:
    """What x has that a new array made by its class would lack, or would have wrong, in words."""
    new = np.empty_like(like, shape=(0,))
    if unit_of(new) != unit_of(like):
        return unit_of(like)
    # Where there is a unit, that is what gives the numbers their meaning, and the rest are labels.
    handed_on = attributes if unit_of(like) else _attributes(new)
    for name, value in attributes.items():
        for_each_element = isinstance(value, np.ndarray) and value.ndim and value.shape == x.shape[-value.ndim :]
        if for_each_element or name not in handed_on:
            return f"the attribute '{name}'"
    return None


def _attributes(x: Any) -> dict[str, Any]:
    """The state of an instance, where it may say what the elements mean.

    That of NumPy's own classes does not, nor that of a table's column which says that it has no unit.
    """
    if type(x).__module__.partition(".")[0] == "numpy" or getattr(x, "unit", True) is None:
        return {}
    slots = (slot for kind in type(x).__mro__ for slot in vars(kind).get("__slots__", ()) if slot[:2] != "__")
    state = getattr(x, "__dict__", {}) | {slot: getattr(x, slot, None) for slot in slots}
    return {name: value for name, value in state.items() if value is not None}


def _mask(x: Any) -> Array:
    mask = np.asarray(x.mask)
    if mask.dtype.names:
        raise TypeError("a masked array with fields has no one order; pass one of its fields")
    return mask
