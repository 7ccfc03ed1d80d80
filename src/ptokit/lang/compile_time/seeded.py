"""Random generators that a kernel makes from a seed. Each is just an object of its own that changes at every draw."""

from __future__ import annotations

import random
import sys
from types import BuiltinMethodType, MethodType
from typing import Any

from ptokit.errors import Fault
from ptokit.lang.compile_time.running import Python


def _classes() -> tuple[Any, ...]:
    numpy = sys.modules.get("numpy.random")  # It is slow to import, and nobody can name it until it is.
    return (random.Random, numpy.RandomState, numpy.Generator) if numpy else (random.Random,)


def is_maker(callee: Any) -> bool:
    numpy = sys.modules.get("numpy.random")
    return callee is random.Random or (
        numpy is not None and (callee is numpy.default_rng or callee is numpy.RandomState)
    )


def make(python: Python, maker: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    seeds = [*args, *kwargs.values()]
    if len(seeds) != 1 or seeds[0] is None or not python.is_plain(seeds[0]):
        raise Fault(
            f"{maker.__name__}() needs a constant seed in a kernel; or draw outside it, and pass the numbers in"
        )
    return python.ownership.made(maker(*args, **kwargs))


def is_draw(python: Python, method: Any) -> bool:
    owner = method.__self__ if isinstance(method, (MethodType, BuiltinMethodType)) else None
    return type(owner) in _classes() and python.ownership.owns(owner) and method.__name__ != "seed"


def draw(python: Python, method: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    python.ownership.require_mutable(method.__self__)
    return python.apply_once(method, args, kwargs)
