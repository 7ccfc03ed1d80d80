"""Python's functions of iterators, written as kernel helpers so that they take run-time values and loops.

The front end inlines these in place of the built-in ones. Their lines do not show in errors.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

_NOTHING: Any = object()


def any_of(items: Iterable[Any]) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_of(items: Iterable[Any]) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def first(items: Iterable[Any], default: Any) -> Any:
    for item in items:
        return item
    return default


def holds(items: Iterable[Any], wanted: Any) -> bool:
    return any(item == wanted for item in items)


def summed(items: Iterable[Any], start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def multiplied(items: Iterable[Any], *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def extreme(choose: Callable[[Any, Any], Any], items: Iterable[Any], *, default: Any = _NOTHING) -> Any:
    best, found = False if default is _NOTHING else default, False
    for item in items:
        best, found = choose(best, item) if found else item, True
    assert found or default is not _NOTHING, "min() or max() has nothing to choose from; give it a default"
    return best


def reduced(function: Callable[[Any, Any], Any], items: Iterable[Any], initial: Any = _NOTHING) -> Any:
    if initial is _NOTHING:
        items = iter(items)
        initial = next(items)
    for item in items:
        initial = function(initial, item)
    return initial


def enumerated(iterable: Iterable[Any], start: int = 0) -> Iterator[tuple[int, Any]]:
    for item in iterable:
        yield start, item
        start += 1


def mapped(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        yield function(item)


def filtered(function: Callable[[Any], Any] | None, items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        if item if function is None else function(item):
            yield item


def chained(*iterables: Iterable[Any]) -> Iterator[Any]:
    for items in iterables:
        yield from items


def zipped(before: tuple[range, ...], leader: Iterable[Any], after: tuple[range, ...], strict: bool) -> Iterator[Any]:
    """One iterable may have run-time loops of its own. The ranges on each side of it are worked out from a count."""
    at = 0
    if not strict and any([len(each) == 0 for each in before]):  # noqa: C419
        return
    for item in leader:
        if any([len(each) == at for each in (*before, *after)]):  # noqa: C419
            if strict:
                raise ValueError("the arguments of zip() differ in length")
            return
        values = [each.start + at * each.step for each in (*before, *after)]
        yield (*values[: len(before)], item, *values[len(before) :])
        at += 1
        if not strict and any([len(each) == at for each in before]):  # noqa: C419
            return
    if strict:
        assert all([len(each) == at for each in (*before, *after)]), "the arguments of zip() differ in length"  # noqa: C419
