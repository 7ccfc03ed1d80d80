"""Built-in functions that only arrange what they are given, and so may be given run-time values."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from ptokit.errors import Fault
from ptokit.lang import iteration, prelude
from ptokit.lang.generators import Generator
from ptokit.lang.iteration import Lazy, has_run_time_flow
from ptokit.lang.limits import require_short
from ptokit.lang.values import Range, has_runtime_number, is_runtime, require_known_key

if TYPE_CHECKING:
    from ptokit.lang.expressions import Evaluator

_READERS = {list: ("copy",), dict: ("copy", "get", "items", "keys", "values")}
_MUTATORS = {
    list: ("append", "clear", "extend", "insert", "pop", "reverse"),
    dict: ("clear", "pop", "popitem", "setdefault", "update"),
}
_BY_KEY = ("get", "insert", "pop", "setdefault")


def require_key(scope: Evaluator, container: Any, key: Any) -> None:
    """Python hashes and compares a key, which may run the author's code."""
    require_known_key(container, key)
    if not is_runtime(key):
        scope.python.admit(key, type(container).__name__)


def make_dict(scope: Evaluator, source: Any = (), /, **named: Any) -> dict[Any, Any]:
    if isinstance(source, dict):
        made = dict(scope.python.watch(source))
    elif not is_runtime(source):
        made = scope.python.apply(dict, source)
    else:
        made = dict(iteration.elements(scope, pair) for pair in iteration.elements(scope, source))
        require_key(scope, made, tuple(made))
    scope.builder.ownership.made(made).update(named)
    return made


def make_set(kind: type, scope: Evaluator, source: Any = ()) -> Any:
    members = iteration.elements(scope, source) if isinstance(source, Lazy) else source
    if has_runtime_number(members):
        raise Fault("a set cannot tell which run-time values are equal; keep them in a tuple, and compare with ==")
    if is_runtime(members):
        return scope.builder.ownership.made(kind(iteration.elements(scope, members)))
    require_short(iteration.known_length(members))
    return scope.python.apply(kind, members if members is source else tuple(members))


def arranges(owner: Any, name: str) -> bool:
    kind = list if isinstance(owner, list) else dict if isinstance(owner, dict) else None
    return kind is not None and (name in _READERS[kind] or name in _MUTATORS[kind])


def call_method(scope: Evaluator, method: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """One of the native methods of a list or dict that `arranges`."""
    python, owner, name = scope.python, method.__self__, method.__name__
    if name in _BY_KEY and args:
        require_key(scope, owner, args[0])
    if name == "get":
        return python.read(dict.get, owner, *args)
    if name == "copy":
        return python.ownership.made(python.watch(owner).copy())
    if name in _READERS[dict]:
        python.watch(owner)
        return method()
    if name == "extend":
        args = [iteration.elements(scope, *args)]
    elif name == "update":
        args, kwargs = [make_dict(scope, *args, **kwargs)], {}
    elif name in ("append", "insert", "setdefault") and args:
        args = [*args[:-1], scope.kept("element", args[-1])]
    python.ownership.require_mutable(owner)
    require_short(len(owner))
    return method(*args, **kwargs)


def _counted(scope: Evaluator, items: Any) -> Lazy:
    iterator = iteration.iterate(scope, items)
    return iterator if isinstance(iterator, Lazy) else Lazy(scope.builder, iterator)


def _lazily(function: Any, iterables: int | None, scope: Evaluator, /, *args: Any, **kwargs: Any) -> Lazy:
    """The first so many arguments are iterated, and the others must be known, unless they are only repeated."""
    count = len(args) if iterables is None else iterables
    if function is not itertools.repeat:
        for value in (*args[count:], *(value for name, value in kwargs.items() if name != "fillvalue")):
            scope.python.admit(value, function.__name__)
    elif len(args) > 1:
        scope.python.admit(args[1], function.__name__)
    require_short(kwargs.get("repeat", 1))
    return Lazy(scope.builder, function(*(_counted(scope, items) for items in args[:count]), *args[count:], **kwargs))


def _is_inlined(items: Any) -> bool:
    """Whether a `for` over it would be a run-time loop, or inline a generator."""
    return has_run_time_flow(items) or (isinstance(items, Generator) and items.is_constant and items.is_fresh)


def _enumerate(scope: Evaluator, iterable: Any, start: Any = 0) -> Any:
    items = iteration.iterable(scope, iterable)
    if _is_inlined(items) or is_runtime(start):
        return scope.call(prelude.enumerated, [items, start])
    return Lazy(scope.builder, enumerate(iteration.iterate(scope, items), start))


def _zip(scope: Evaluator, *iterables: Any, strict: bool = False) -> Any:
    sources = [iteration.iterable(scope, items) for items in iterables]
    others = [at for at, items in enumerate(sources) if not isinstance(items, range | Range)]
    if len(others) <= 1 and any(map(_is_inlined, sources)):
        at = others[0] if others else next(at for at, items in enumerate(sources) if isinstance(items, Range))
        return scope.call(prelude.zipped, [tuple(sources[:at]), sources[at], tuple(sources[at + 1 :]), strict])
    return Lazy(scope.builder, zip(*(iteration.iterate(scope, items) for items in sources), strict=strict))


def _map(scope: Evaluator, function: Any, *iterables: Any) -> Any:
    if len(iterables) == 1 and _is_inlined(iterables[0]):
        return scope.call(prelude.mapped, [function, *iterables])
    return _starmap(scope, function, _zip(scope, *iterables))


def _starmap(scope: Evaluator, function: Any, rows: Any) -> Lazy:
    calls = (scope.call(function, iteration.elements(scope, row)) for row in iteration.iterate(scope, rows))
    return Lazy(scope.builder, calls)


def _chain(scope: Evaluator, *iterables: Any) -> Any:
    if any(map(_is_inlined, iterables)):
        return scope.call(prelude.chained, list(iterables))
    return flattened(scope, iterables)


def flattened(scope: Evaluator, iterables: Iterable[Any]) -> Lazy:
    parts = (iteration.iterate(scope, items) for items in _counted(scope, iterables))
    return Lazy(scope.builder, itertools.chain.from_iterable(parts))


def _reversed(scope: Evaluator, items: Any) -> Any:
    if isinstance(items, Range):
        return scope.call(prelude.chained, [iteration.backwards(items)])
    if method := scope.python.user_method(items, "__reversed__"):
        return scope.call(method, [items])
    if isinstance(items, Lazy):
        raise Fault("an iterator cannot be reversed; make a tuple of it first")
    is_live = type(items) in (range, list)
    return Lazy(scope.builder, reversed(scope.python.watch(items) if is_live else iteration.elements(scope, items)))


def _iter(scope: Evaluator, items: Any) -> Any:
    return scope.call(prelude.chained, [items]) if isinstance(items, Range) else _counted(scope, items)


def _next(scope: Evaluator, iterator: Any, *default: Any) -> Any:
    if scope.python.user_method(iterator, "__next__"):
        return scope.python.apply(next, iterator, *default)
    if not isinstance(iterator, Lazy):
        iteration.iterate(scope, iterator)  # It refuses one from outside.
        raise Fault(f"next() takes an iterator, not a {type(iterator).__name__}; use iter()")
    if default and isinstance(iterator, Generator) and iterator.is_expression and iterator.has_run_time_flow:
        return scope.call(prelude.first, [iterator, *default])
    for item in iterator:
        return item
    if not default:
        raise Fault("this iterator has no more items; give next() a default")
    return default[0]


def _range(scope: Evaluator, *args: Any) -> Any:
    return iteration.run_time_range(scope.builder, list(args)) if is_runtime(args) else scope.python.apply(range, *args)


# Each takes the scope, and then the function's own arguments.
ARRANGERS: dict[Any, Callable[..., Any]] = {
    tuple: lambda scope, items=(): tuple(iteration.elements(scope, items)),
    list: lambda scope, items=(): scope.builder.ownership.made(iteration.elements(scope, items)),
    dict: make_dict,
    set: functools.partial(make_set, set),
    frozenset: functools.partial(make_set, frozenset),
    slice: lambda scope, *args: slice(*args),
    functools.partial: lambda scope, f, /, *a, **k: scope.builder.ownership.made(functools.partial(f, *a, **k)),
    range: _range,
    iter: _iter,
    next: _next,
    enumerate: _enumerate,
    zip: _zip,
    map: _map,
    reversed: _reversed,
    filter: lambda scope, function, items: scope.call(prelude.filtered, [function, _iter(scope, items)]),
    itertools.chain: _chain,
    itertools.starmap: _starmap,
    **{
        function: functools.partial(_lazily, function, iterables)
        for iterables, functions in (
            (0, (itertools.count, itertools.repeat)),
            (
                1,
                (itertools.cycle, itertools.islice, itertools.pairwise, itertools.combinations, itertools.permutations),
            ),
            (None, (itertools.product, itertools.zip_longest)),
        )
        for function in functions
    },
}
# What stands in for a function of an iterator whose items come from run-time loops or branches.
REDUCERS: dict[Any, Any] = {
    sum: prelude.summed,
    math.prod: prelude.multiplied,
    min: functools.partial(prelude.extreme, min),
    max: functools.partial(prelude.extreme, max),
}
