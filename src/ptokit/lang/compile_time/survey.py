"""Everything that a call could reach, found before it runs.

Python code can reach only its arguments, the names in its bytecode, and what those hold in turn. If all the native
code there is on the allow-list, the call depends on nothing else and can change nothing else.
"""

from __future__ import annotations

import collections
import dis
import enum
import functools
import gc
import itertools
import operator
import sys
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType, WrapperDescriptorType
from typing import Any, NamedTuple

from ptokit.lang.bytecode import nested
from ptokit.lang.compile_time import purity
from ptokit.lang.compile_time.captures import MISSING, Captures
from ptokit.lang.compile_time.constants import ATOMS
from ptokit.lang.compile_time.contents import ARRAYS, Contents, can_change, contents_of, restore
from ptokit.lang.compile_time.ownership import root_of
from ptokit.lang.values import RUN_TIME

RUN_TIME_VALUE = "a run-time value"
_LANGUAGE = ("ptokit.lang.intrinsics", "ptokit.lang.types", "ptokit.lang.tiles.")
_WHOLLY_PURE = ("math", "cmath", "operator")  # Any other module must be named with its attribute.
_ENDLESS = (itertools.count, itertools.cycle, itertools.repeat)  # Only the front end can stop a loop over these.
_REFLECTIVE = (getattr, hasattr, operator.attrgetter, operator.methodcaller)
_BACK_DOORS = ("__closure__", "__globals__", "__subclasses__")  # To objects that nothing here holds or names.
_DRAWING = ("rvs", "random_state", "_random_state")
_MUTATORS = frozenset(("add", "append", "clear", "discard", "fill", "pop", "remove", "setattr", "setdefault", "sort"))
_INITIALISERS = ("__init__", "__new__", "__post_init__")
_MOST_PAST_AN_OBSTACLE = 100  # Objects to look at after the verdict, for signs that a helper is meant to be inlined.


class Bridge:
    """Something of the front end's that library code may use, and that checks what passes through it."""


class _Mentions(NamedTuple):
    paths: set[tuple[str, ...]]  # Each outer name, with the attributes that follow it.
    names: set[str]
    stores: bool
    obstacle: str | None


@functools.lru_cache(maxsize=1024)
def _mentions(function_code: CodeType) -> _Mentions:
    paths: list[list[str]] = []
    names: set[str] = set()
    stores, obstacle = False, None
    for code in nested(function_code):
        names.update(code.co_names, (constant for constant in code.co_consts if isinstance(constant, str)))
        path: list[str] | None = None
        for step in dis.get_instructions(code):
            op, name = step.opname, step.argval
            is_outer = "GLOBAL" in op or op == "LOAD_NAME" or ("DEREF" in op and name in function_code.co_freevars)
            if step.is_jump_target or op not in ("LOAD_ATTR", "LOAD_METHOD", "EXTENDED_ARG"):
                path = None
            if is_outer and op.startswith("LOAD"):
                paths.append(path := [name])
            elif is_outer:
                obstacle = f"`global` or `nonlocal`, for {name}"
            elif path and op != "EXTENDED_ARG":
                path.append(name)
            elif op == "IMPORT_NAME" and name not in _WHOLLY_PURE:
                obstacle = f"the module {name}"
            stores |= op in ("STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "DELETE_ATTR", "DELETE_SUBSCR")
    obstacle = obstacle or next((f"`{name}`" for name in _BACK_DOORS if name in names), None)
    stores = (stores or not _MUTATORS.isdisjoint(names)) and function_code.co_name not in _INITIALISERS
    # pytest's rewritten asserts use names that start with @, and only to word a failure.
    return _Mentions({tuple(path) for path in paths if path[0][0] != "@"}, names, stores, obstacle)


class Survey:
    """The names that it follows are noted in `captures`."""

    def __init__(self, captures: Captures, roots: Any) -> None:
        self.obstacle: str | None = None  # The first thing that is not known to be pure.
        self.is_for_run_time = False  # It reaches instructions, or run-time values.
        self.asks = self.calls_back = self.runs_code = self.may_store = False
        self.seen: dict[int, Any] = {}
        self.memory: set[int] = set()  # The ids of the arrays that hold the elements of those seen.
        self.held: list[tuple[Any, Contents]] = []  # What could change, as it is now.
        self._captures, self._pending = captures, collections.deque(roots)
        self._names: set[str] | None = {"keys"}  # The attributes that may be looked up, or None for any.
        self._unnamed: list[tuple[str, Any]] = []  # The members of classes that nothing has named yet.
        spare = _MOST_PAST_AN_OBSTACLE
        while spare and (self._pending or self._release_members()):
            self._visit(self._pending.popleft())
            spare -= self.obstacle is not None

    def changed(self) -> list[Any]:
        return [value for value, before in self.held if not contents_of(value).is_same(before)]

    def undo(self) -> None:
        for value, before in self.held:
            if not contents_of(value).is_same(before):
                restore(value, before)

    def _stop_at(self, what: str) -> None:
        self.obstacle = self.obstacle or what

    def _release_members(self) -> bool:
        members, self._unnamed = self._unnamed, []
        for name, member in members:
            if self._names is None or name in self._names:
                self._pending.append(member)
            else:
                self._unnamed.append((name, member))
        return bool(self._pending)

    def _add(self, values: Any) -> None:
        if not ATOMS.issuperset(map(type, values)):
            self._pending += [value for value in values if type(value) not in ATOMS]

    def _hold(self, value: Any) -> Contents:
        self.held.append((value, contents := contents_of(value)))
        return contents

    def _visit(self, value: Any) -> None:
        kind = type(value)
        if kind in ATOMS or id(value) in self.seen:
            return
        self.seen[id(value)] = value
        if kind is tuple:
            self._add(value)
        elif isinstance(value, RUN_TIME):
            self.is_for_run_time = True
            self._stop_at(RUN_TIME_VALUE)
        elif isinstance(value, Bridge):
            self.calls_back = True
        elif purity.is_query(value):
            self.asks = True
        elif kind is FunctionType:
            self._visit_function(value)
        elif kind is MethodType:
            self._add((value.__func__, value.__self__))
        elif isinstance(value, ModuleType):
            if value.__name__ not in _WHOLLY_PURE:
                self._stop_at(purity.name_of(value))
        elif isinstance(value, type):
            self._visit_class(value)
        elif isinstance(value, purity.NATIVE_FUNCTIONS):
            self._visit_native(value)
        else:
            self._visit_object(value)

    def _visit_native(self, function: Any) -> None:
        if not purity.is_pure(function):
            self._stop_at(purity.name_of(function))
        if function in _REFLECTIVE or function.__name__ in ("format", "format_map"):  # "{0.name}" looks one up.
            self._names = None
        elif self._names is not None:
            self._names.add(function.__name__)  # np.sum(x) tries x.sum().
        if not isinstance(owner := getattr(function, "__self__", None), ModuleType):
            self._pending.append(owner)

    def _visit_function(self, function: FunctionType) -> None:
        if purity.module_of(function).startswith(_LANGUAGE):
            self.is_for_run_time = True
        elif purity.is_pure(function):  # It may be a decorator's wrapper, around one function or a table of them.
            for name in function.__code__.co_freevars:
                held = self._captures.cell(function, name)
                functions = [part for part in (held.values() if type(held) is dict else [held]) if callable(part)]
                if functions and type(held) is dict:  # `singledispatch` may gain another.
                    self._captures.watch(held)
                self._add(functions)
        else:
            self._read_function(function)

    def _read_function(self, function: FunctionType) -> None:
        mentions, contents = _mentions(function.__code__), self._hold(function)
        self.runs_code, self.may_store = True, self.may_store or mentions.stores
        self._add([*contents.parts[1:], *contents.attributes.values()])
        if mentions.obstacle:
            self._stop_at(mentions.obstacle)
        if self._names is not None:
            self._names |= mentions.names
        for name, *attributes in mentions.paths:
            values = [self._captures.global_name(function, name)] if _is_global(function, name) else []
            values += [self._captures.cell(function, name)] if name in function.__code__.co_freevars else []
            self._add([self._through_modules(value, attributes) for value in values if value is not MISSING])

    def _through_modules(self, value: Any, attributes: list[str]) -> Any:
        for name in attributes:
            if not isinstance(value, ModuleType):
                break
            try:
                value = self._captures.module_attribute(value, name)
            except AttributeError:
                return self._captures.read(getattr, value, name, None)
        return value

    def _visit_class(self, kind: type) -> None:
        if purity.module_of(kind).startswith(_LANGUAGE):
            self.is_for_run_time = True
        elif kind in _ENDLESS:
            self._stop_at(purity.name_of(kind))
        elif kind in _REFLECTIVE:
            self._names = None
        elif purity.module_of(kind) == "decimal":
            self._captures.read(_decimal_settings)
        elif not purity.is_pure(kind):
            self._add((*kind.__bases__, type(kind), *(kind if isinstance(kind, enum.EnumType) else ())))
            for name, member in self._hold(kind).attributes.items():
                if isinstance(member, WrapperDescriptorType | BuiltinFunctionType) and not purity.is_pure(member):
                    self._stop_at(purity.name_of(kind))
                elif name[0] == name[-1] == "_" and isinstance(member, _METHODS):  # Python calls these unasked.
                    self._pending.append(member)
                elif type(member) not in ATOMS and name not in _BOOKKEEPING:
                    self._unnamed.append((name, member))

    def _visit_object(self, value: Any) -> None:
        kind = type(value)
        self._pending.append(kind)
        if purity.module_of(kind).startswith(_LANGUAGE) or kind.__name__ in ("finfo", "iinfo"):
            return
        if isinstance(value, enum.Enum):
            own = vars(value)
            self._add([self._captures.binding(own, name) for name in own if name not in _OF_EVERY_MEMBER])
            return
        if purity.module_of(kind) in purity.DISTRIBUTIONS:
            self._unnamed += [(name, value.random_state) for name in _DRAWING]
            self._add([getattr(value, name, None) for name in ("args", "kwds", "dist")])  # Those of a frozen one.
            return
        if hasattr(kind, "__next__") and not isinstance(kind.__next__, FunctionType):
            self._stop_at("an iterator that was made outside the kernel")
            return
        contents = self._hold(value) if can_change(value) else contents_of(value)
        self._add([*contents.parts, *contents.attributes.values()])
        if isinstance(value, ARRAYS):
            self.memory.add(id(root_of(value)))
        elif kind not in (list, dict, set):  # Native classes hold more, such as the function of a `partial`.
            own_dict = object.__getattribute__(value, "__dict__") if kind.__dictoffset__ else None
            self._add([part for part in gc.get_referents(value) if part is not own_dict])


def _decimal_settings() -> tuple[Any, ...]:
    context = sys.modules["decimal"].getcontext()
    return context.prec, context.rounding, context.Emin, context.Emax, context.clamp


def _is_global(function: FunctionType, name: str) -> bool:
    code = function.__code__
    return name not in code.co_freevars or any(name in each.co_names for each in nested(code))


_METHODS = (FunctionType, classmethod, staticmethod, property, functools.partialmethod)
_OF_EVERY_MEMBER = ("__objclass__", "_inverted_", "_name_", "_sort_order_")  # Of an enum.
_BOOKKEEPING = ("__dict__", "__weakref__", "_abc_impl", "__dataclass_params__", "__orig_bases__")
