"""What a kernel read from outside itself when it was compiled, so that a change is noticed before the next run."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from types import ModuleType
from typing import Any

from ptokit.lang.compile_time.constants import ATOMS, constant_key, same
from ptokit.lang.compile_time.contents import Contents, contents_of

MISSING: Any = object()
IMMUTABLE_TYPE = 1 << 8  # In `type.__flags__`.


class Captures:
    """Each thing is noted once, however often it is read."""

    def __init__(self) -> None:
        self._bindings: dict[tuple[int, str], tuple[Mapping[str, Any], str, Any]] = {}
        self._contents: dict[int, tuple[Any, Contents]] = {}
        self._answers: dict[Hashable, tuple[Callable[..., Any], Sequence[Any], dict[str, Any], Any]] = {}
        self._members: dict[tuple[type, str], Any] = {}

    def binding(self, namespace: Mapping[str, Any], name: str, owner: Any = None) -> Any:
        """What a name stands for, or MISSING. Its absence counts too, since a new global may hide a builtin."""
        value = namespace.get(name, MISSING)
        self._bindings[id(namespace if owner is None else owner), name] = namespace, name, value
        return value

    def global_name(self, function: Any, name: str) -> Any:
        value = self.binding(function.__globals__, name)
        return self.binding(function.__builtins__, name) if value is MISSING else value

    def cell(self, function: Any, name: str) -> Any:
        return self.read(_cell_contents, function.__closure__[function.__code__.co_freevars.index(name)])

    def module_attribute(self, module: ModuleType, name: str) -> Any:
        if module.__name__ == "ptokit.lang":
            return getattr(module, name)
        return self.binding(vars(module), name) if name in vars(module) else self.read(getattr, module, name)

    def member(self, kind: type, name: str) -> Any:
        """What a class or its bases define under a name, or MISSING."""
        found = self._members.get((kind, name), self)
        if found is self:
            for base in kind.__mro__:
                fixed = base.__flags__ & IMMUTABLE_TYPE
                found = vars(base).get(name, MISSING) if fixed else self.binding(vars(base), name, base)
                if found is not MISSING:
                    break
            self._members[kind, name] = found
        return found

    def read(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call a function that changes nothing. It is called again before each run."""
        value = function(*args)
        self.expect(function, args, {}, value)
        return value

    def expect(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], value: Any) -> None:
        given = (function, *args, *kwargs.items())
        key = tuple([constant_key(part) if type(part) in _BY_VALUE else id(part) for part in given])
        self._answers[key] = function, args, kwargs, value

    def watch(self, value: Any, contents: Contents | None = None) -> None:
        """Note all that a container, object or function holds, one level deep."""
        if id(value) not in self._contents:
            self._contents[id(value)] = value, contents or contents_of(value)

    def unchanged(self) -> bool:
        try:
            for namespace, name, value in self._bindings.values():
                if (now := namespace.get(name, MISSING)) is not value and not same(now, value):
                    return False
            for value, contents in self._contents.values():
                if not contents_of(value).is_same(contents):
                    return False
            for function, args, kwargs, value in self._answers.values():
                if (now := function(*args, **kwargs)) is not value and not same(now, value):
                    return False
        except Exception:  # Compiling again reports it at its source line.
            return False
        return True


_BY_VALUE = ATOMS | {tuple}


def _cell_contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING
