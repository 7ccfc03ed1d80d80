"""What a call in a kernel means: an instruction, inlined code, or Python that runs when compiling."""

from __future__ import annotations

import abc
import collections
import dataclasses
import enum
import functools
import inspect
import itertools
import operator
import pkgutil
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from ptokit import ir
from ptokit.errors import Fault, KernelError, OutsideKernel
from ptokit.lang import (
    attributes,
    containers,
    conv_tiles,
    intrinsics,
    iteration,
    mixed,
    operators,
    prelude,
    printing,
    scalars,
    types,
)
from ptokit.lang.compile_time import purity, seeded
from ptokit.lang.compile_time.running import NotPure
from ptokit.lang.compile_time.survey import Bridge
from ptokit.lang.iteration import Lazy
from ptokit.lang.limits import require_short
from ptokit.lang.tiles import public, syntax
from ptokit.lang.tiles.functions import FUNCTIONS
from ptokit.lang.tiles.kinds import Mask
from ptokit.lang.values import BUFFERS, RUN_TIME, TILES, Closure, Opaque, Range, has_runtime_number, is_runtime

if TYPE_CHECKING:
    from ptokit.lang.expressions import Evaluator

UNSUPPORTED = "a kernel cannot contain"
_RECORD = collections.namedtuple("_RECORD", "")
_RECORD_METHODS = {method.__code__: method.__name__ for method in (_RECORD._replace, _RECORD._asdict, _RECORD._make)}


def call(scope: Evaluator, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    kind = type(callee)
    if kind is intrinsics.Intrinsic:
        return callee.emit(scope.builder, *args, **kwargs)
    if kind is FunctionType:
        return _call_function(scope, callee, args, kwargs)
    if seeded.is_draw(scope.python, callee):
        return seeded.draw(scope.python, callee, args, kwargs)
    if kind is MethodType:
        return call(scope, callee.__func__, [callee.__self__, *args], kwargs)
    if kind is Closure:
        return scope.inline(callee, args, kwargs)
    if callee is types.Tile:
        return intrinsics.declare_tile(scope.builder, *args, **kwargs)
    if callee is types.ConvTile:
        return conv_tiles.declare(scope.builder, *args, **kwargs)
    if kind is functools.partial:
        keywords = callee.keywords if scope.python.ownership.owns(callee) else scope.python.watch(callee.keywords)
        return call(scope, callee.func, [*callee.args, *args], keywords | kwargs)
    if (kind is type or kind is BuiltinFunctionType) and callee in _BUILT_IN:
        return _BUILT_IN[callee](scope, *args, **kwargs)
    if isinstance(callee, RUN_TIME):
        raise Fault(f"{scalars.describe(callee)} cannot be called")
    if seeded.is_maker(callee):
        return seeded.make(scope.python, callee, args, kwargs)
    if isinstance(callee, type):
        if not purity.is_pure(callee):
            return _construct(scope, callee, args, kwargs)
    elif kind is BuiltinFunctionType and containers.arranges(callee.__self__, callee.__name__):
        return containers.call_method(scope, callee, args, kwargs)
    elif method := scope.python.user_method(callee, "__call__"):
        return call(scope, method, [callee, *args], kwargs)
    return _call_library(scope, callee, args, kwargs)


def _call_function(scope: Evaluator, callee: FunctionType, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if callee in FUNCTIONS:
        return FUNCTIONS[callee](scope.builder, *args, **kwargs)
    given = (*args, *kwargs.values())
    if callee.__globals__ is vars(prelude):
        return scope.inline(callee, args, kwargs)
    if not is_runtime(given):
        if purity.is_pure(callee):
            return _call_library(scope, callee, args, kwargs)
        if callee.__code__.co_flags & inspect.CO_GENERATOR:
            return scope.inline(callee, args, kwargs)
        return _run_or_inline(scope, callee, args, kwargs, functools.partial(scope.inline, callee, args, kwargs))
    if callee.__code__ in _RECORD_METHODS:
        items = [iteration.elements(scope, args[1])] if callee.__name__ == "_make" else args[1:]
        return scope.builder.ownership.made(callee(args[0], *items, **kwargs))
    # An operator such as ptokit.topk names the helper that does its work on a tile.
    if hasattr(callee, "on_tiles") and any(isinstance(value, TILES) for value in given):
        callee = pkgutil.resolve_name(callee.on_tiles)
    elif purity.is_pure(callee) and not _has_run_time_data(given):
        return _call_library(scope, callee, args, kwargs)
    return scope.inline(callee, args, kwargs)


def _run_or_inline(scope: Evaluator, callee: Any, args: Any, kwargs: Any, inline: Callable[..., Any]) -> Any:
    """Python runs what it may. The rest is inlined, which finds the very line that a kernel cannot follow."""
    try:
        result = scope.python.call(callee, args, kwargs)
    except OutsideKernel:
        return inline()
    except NotPure as refusal:
        if refusal.is_for_run_time:
            return inline()
        try:
            return inline(unrolls=True)
        except (Fault, KernelError) as error:
            raise _explained(error, refusal, callee) from None
    return _tamed(scope, result, (callee, *args, *kwargs.values()))


def _explained(error: Fault | KernelError, refusal: NotPure, callee: Any) -> Exception:
    """Of a helper that could neither run nor be inlined, the author needs to know why it could not run."""
    if isinstance(error, Fault) or (isinstance(callee, FunctionType) and purity.is_installed(callee)):
        return refusal
    if error.message.startswith(UNSUPPORTED):
        message = f"{error.message}\n{_name(callee)} is inlined, and not run by Python, because {refusal}"
        return KernelError(message, error.location)
    return error


def _construct(scope: Evaluator, kind: type, args: list[Any], kwargs: dict[str, Any]) -> Any:
    python = scope.python
    new, init = (python.captures.member(kind, name) for name in ("__new__", "__init__"))
    new, is_ordinary = (
        getattr(new, "__func__", new),
        python.captures.member(type(kind), "__call__") is vars(type)["__call__"],
    )
    is_record = issubclass(kind, tuple) and purity.module_of(new).startswith("namedtuple_")
    if is_ordinary and is_record and init is object.__init__:
        python.captures.watch(new)
        return kind(*args, **kwargs)

    def inline(unrolls: bool = False) -> Any:
        if not is_ordinary or new is not object.__new__ or type(init) is not FunctionType:
            raise Fault(f"{_name(kind)}() has its own way of making objects, so it cannot be inlined; use a NamedTuple")
        made = python.ownership.made(object.__new__(kind))
        if dataclasses.is_dataclass(kind) and init.__code__.co_filename == "<string>":
            _fill_dataclass(scope, made, inspect.signature(init).bind(made, *args, **kwargs).arguments)
        else:
            scope.inline(init, [made, *args], kwargs, unrolls)
        return made

    return inline() if is_runtime((*args, *kwargs.values())) else _run_or_inline(scope, kind, args, kwargs, inline)


def _fill_dataclass(scope: Evaluator, made: Any, given: dict[str, Any]) -> None:
    """What a dataclass's own `__init__` does, which has no source to inline."""
    scope.python.captures.watch(type(made))
    fields = dataclasses.fields(made)
    if len(given.keys() - {field.name for field in fields}) > 1 or len(fields) < len(
        getattr(made, "__match_args__", ())
    ):
        raise Fault("a dataclass with an InitVar cannot be inlined; write its __init__")
    for field in fields:
        value = given.get(field.name, field.default)
        if value is dataclasses.MISSING and field.default_factory is not dataclasses.MISSING:
            value = scope.call(field.default_factory, [])
        if value is not dataclasses.MISSING:
            object.__setattr__(made, field.name, scope.kept(field.name, value))
    if method := scope.python.user_method(made, "__post_init__"):
        scope.call(method, [made])


def _has_run_time_data(given: tuple[Any, ...]) -> bool:
    return any(is_runtime(value) and not isinstance(value, Closure | Lazy) for value in given)


class _Callback(Bridge):
    def __init__(self, scope: Evaluator, function: Any, receiver: str) -> None:
        self._scope, self._function, self._receiver = scope, function, receiver

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._scope.python.admit(call(self._scope, self._function, list(args), kwargs), self._receiver)


class _Items(Bridge):
    def __init__(self, scope: Evaluator, items: Lazy, receiver: str) -> None:
        self._scope, self._items, self._receiver = scope, items, receiver

    def __iter__(self) -> _Items:
        return self

    def __next__(self) -> Any:
        return self._scope.python.admit(next(self._items), self._receiver)


def _call_library(scope: Evaluator, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Native code, or Python on the allow-list."""
    python, owner = scope.python, getattr(callee, "__self__", None)
    if isinstance(callee, type | BuiltinFunctionType) and callee in intrinsics.SCALAR_FUNCTIONS:
        if args and isinstance(args[0], Lazy | Range):
            if callee in containers.REDUCERS and "key" not in kwargs and iteration.has_run_time_flow(args[0]):
                return call(scope, containers.REDUCERS[callee], args, kwargs)
            args = [tuple(iteration.elements(scope, args[0])), *args[1:]]
        if _has_run_time_data((*args, *kwargs.values())):
            return _call_at_run_time(scope, callee, args, kwargs)
    if owner is itertools.chain:
        return containers.flattened(scope, *args)
    if isinstance(owner, list | tuple) and is_runtime((owner, *args)):
        return _search_or_sort(scope, callee, args, kwargs)
    given = (*args, *kwargs.values())
    if _has_run_time_data((owner, *given)) or (purity.is_query(callee) and is_runtime(given)):
        raise Fault(f"{_name(callee)}() cannot take run-time values; {_mend(callee)}")
    for value in given:
        require_short(iteration.known_length(value) if type(value) is range else 0)

    def bridged(value: Any) -> Any:
        if isinstance(value, Lazy):
            return _Items(scope, value, _name(callee))
        is_cached = purity.is_query(value) and callable(value)
        return _Callback(scope, value, _name(callee)) if isinstance(value, Closure) or is_cached else value

    args, kwargs = [bridged(value) for value in args], {name: bridged(value) for name, value in kwargs.items()}
    is_free = owner is None or inspect.ismodule(owner) or python.is_plain(owner)
    # Library code may call a record's or an enum's own methods by name, as np.sum(x) tries x.sum().
    has_methods = any(type(value) is not tuple and isinstance(value, tuple | enum.Enum) for value in given)
    try:
        if purity.is_pure(callee) and is_free and not has_methods:
            result = python.apply(callee, *args, **kwargs)
        else:
            result = python.call(callee, args, kwargs)
    except OutsideKernel:
        raise Fault(f"{_name(callee)}() is not inlined, so it cannot use tiles; call a plain function") from None
    return result if purity.is_query(callee) else _tamed(scope, result, (callee, *args, *kwargs.values()))


def _tamed(scope: Evaluator, result: Any, roots: tuple[Any, ...]) -> Any:
    """A native iterator that a call made becomes one of the kernel's own."""
    if type(result) is tuple and any(isinstance(part, Iterator) for part in result):
        return tuple(_tamed(scope, part, roots) for part in result)
    if not hasattr(type(result), "__next__") or scope.python.user_method(result, "__next__"):
        return result
    return Lazy(scope.builder, (_tamed(scope, item, roots) for item in scope.python.steps(result, roots)))


def _call_at_run_time(scope: Evaluator, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if args and not isinstance(args[0], RUN_TIME) and not scalars.is_scalar(args[0]):
        if method := scope.python.user_method(args[0], f"__{callee.__name__}__"):
            return call(scope, method, args, kwargs)
        args = [tuple(iteration.elements(scope, args[0])), *args[1:]]
    listed = args[0] if args and type(args[0]) is tuple else ()
    if any(isinstance(arg, TILES) for arg in (*args, *listed)):
        return syntax.builtin(scope.builder, callee, *args, **kwargs)
    if "key" in kwargs:
        raise Fault(f"{callee.__name__}() takes no key at run time; keep the best so far in a loop")
    for arg in args:
        if isinstance(arg, ir.View | Opaque):
            raise Fault(f"{callee.__name__}() takes numbers, not {scalars.describe(arg)}")
    return intrinsics.SCALAR_FUNCTIONS[callee](scope.builder, *args, **kwargs)


def _search_or_sort(scope: Evaluator, method: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """These compare elements, which Python can do by identity for tiles, or by a key that is known."""
    owner, name = method.__self__, method.__name__
    if name == "sort" and kwargs.get("key") is not None:
        kwargs = kwargs | {"key": _Callback(scope, kwargs["key"], name)}
    elif name not in ("index", "count", "remove") or has_runtime_number((*owner, *args)):
        raise Fault(f"{name}() cannot compare run-time values; loop over the {type(owner).__name__} and use ==")
    if name in ("sort", "remove"):
        scope.builder.ownership.require_mutable(owner)
    scope.python.watch(owner)
    return method(*args, **kwargs)


def _name(callee: Any) -> str:
    return getattr(callee, "__name__", None) or type(callee).__name__


def _mend(callee: Any) -> str:
    if _name(callee) in public.__all__:
        return f"on tiles, use pto.{_name(callee)}"
    if _name(callee) in ("str", "repr", "format"):
        return "write an f-string, in print(), assert or raise"
    return "use an instruction, or call it outside the kernel"


def _seen_types(scope: Evaluator, value: Any) -> list[type]:
    """The types that a kernel's author sees in a value: several, if that depends on the path."""
    if isinstance(value, BUFFERS):
        return [types.Tensor if isinstance(value, ir.View) else types.Mask if isinstance(value, Mask) else types.Tile]
    if isinstance(value, ir.Expr):
        return [type(dtype.type().item()) for dtype in mixed.types_of(value)]
    if isinstance(value, Opaque):
        return [_SEEN_AS.get(value.noun, type(iter(())))]
    return [scope.python.class_of(value)]


_SEEN_AS: dict[str, type] = {Closure.noun: FunctionType, Range.noun: range, printing.Text.noun: str}


def _one_answer(function: Any, answers: list[Any]) -> Any:
    if any(answer is not answers[0] for answer in answers):
        raise Fault(
            f"{function.__name__}() cannot tell, since this number's type depends on a run-time branch or loop; "
            "give it one type on all paths, with float() or int()"
        )
    return answers[0]


def _isinstance(scope: Evaluator, value: Any, classes: Any) -> Any:
    options = classes if type(classes) is tuple else getattr(classes, "__args__", (classes,))
    is_ordinary = not any(scope.python.user_method(option, "__instancecheck__") for option in options)
    if not isinstance(value, RUN_TIME):
        if not is_ordinary:
            return scope.python.apply(isinstance, value, classes)
        scope.python.class_of(value)
        if any(isinstance(option, abc.ABCMeta) for option in options):  # `register` may change the answer.
            return scope.python.captures.read(isinstance, value, classes)
        return isinstance(value, classes)
    if not is_ordinary:
        raise Fault("this class tests instances by their values, which are not known when compiling")
    return _one_answer(isinstance, [issubclass(kind, classes) for kind in _seen_types(scope, value)])


def _getattr(scope: Evaluator, owner: Any, name: str, *default: Any) -> Any:
    try:
        return attributes.read(scope, owner, name)
    except AttributeError:
        if not default:
            raise
        return default[0]


def _quantifier(helper: Any, combine: Any, empty: ir.Expr, scope: Evaluator, items: Any) -> Any:
    """`any` or `all`. An iterator stops at the item that settles it, so later ones are not even computed."""
    if isinstance(items, TILES):
        return syntax.builtin(scope.builder, any if helper is prelude.any_of else all, items)
    if isinstance(items, Lazy | Range):
        return scope.inline(helper, [items], {})
    if not is_runtime(items):
        return scope.python.apply(any if helper is prelude.any_of else all, items)
    return scope.builder.fold(combine, [empty, *map(scope.truth, iteration.elements(scope, items))])


def _operator(op: type, scope: Evaluator, left: Any, right: Any) -> Any:
    return operators.binary(scope, op, left, right)


def _reduce(scope: Evaluator, function: Any, items: Any, *initial: Any) -> Any:
    if is_runtime((function, items, *initial)):
        return scope.inline(prelude.reduced, [function, items, *initial], {})
    return _call_library(scope, functools.reduce, [function, items, *initial], {})


def _sorted(scope: Evaluator, items: Any, **options: Any) -> Any:
    if options.get("key") is None or not is_runtime(items):
        return _call_library(scope, sorted, [items], options)
    ordered = scope.builder.ownership.made(iteration.elements(scope, items))
    _search_or_sort(scope, ordered.sort, [], options)
    return ordered


_ABSENT = object()
# The built-in functions that the front end does itself. Each takes the scope, and then the function's own arguments.
_BUILT_IN: dict[Any, Callable[..., Any]] = {
    **containers.ARRANGERS,
    **{function: functools.partial(_operator, op) for op, function in operators.FUNCTIONS.items()},
    len: operators.length,
    bool: lambda scope, value=False: scope.truth(value),
    callable: lambda scope, value: callable(value),
    isinstance: _isinstance,
    type: lambda scope, value: _one_answer(type, _seen_types(scope, value)),
    super: lambda scope, *args: super(*(args or scope.class_and_instance())),
    getattr: _getattr,
    hasattr: lambda scope, owner, name: _getattr(scope, owner, name, _ABSENT) is not _ABSENT,
    setattr: attributes.write,
    any: functools.partial(_quantifier, prelude.any_of, operator.or_, ir.FALSE),
    all: functools.partial(_quantifier, prelude.all_of, operator.and_, ir.TRUE),
    functools.reduce: _reduce,
    sorted: _sorted,
    print: printing.print_values,
}
