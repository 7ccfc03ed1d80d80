"""The one door through which the front end lets Python compute anything."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Iterator, Sequence
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ptokit.errors import Fault
from ptokit.lang.compile_time import purity
from ptokit.lang.compile_time.captures import IMMUTABLE_TYPE, MISSING, Captures
from ptokit.lang.compile_time.constants import ATOMS, constant_key, stored
from ptokit.lang.compile_time.contents import ARRAYS, can_change, contents_of
from ptokit.lang.compile_time.ownership import Ownership, root_of
from ptokit.lang.compile_time.survey import RUN_TIME_VALUE, Bridge, Survey
from ptokit.lang.values import RUN_TIME, is_runtime

_CODE = (type, FunctionType)
_SHARED = (*_CODE, ModuleType, enum.Enum, Bridge, np.finfo, np.iinfo)


class NotPure(Fault):
    """Python may not run this. `is_for_run_time` says whether it seems meant to be inlined."""

    def __init__(self, message: str, survey: Survey) -> None:
        super().__init__(message)
        self.is_for_run_time = survey.is_for_run_time


class Python:
    def __init__(self, captures: Captures, ownership: Ownership) -> None:
        self.captures, self.ownership = captures, ownership
        self._plain_types: dict[type, bool] = {}
        self._results: dict[Hashable, Any] = {}

    def is_plain(self, value: Any) -> bool:
        """Whether it never changes, and library code that is given it runs none of the user's."""
        kind = type(value)
        if kind in ATOMS:
            return True
        if isinstance(value, tuple):
            return (kind is tuple or self._is_plain_type(kind)) and all(map(self.is_plain, value))
        if isinstance(value, enum.Enum):
            return self._is_plain_type(kind) and self.is_plain(value._value_)
        return isinstance(value, type) and purity.is_pure(value)

    def _is_plain_type(self, kind: type) -> bool:
        if kind not in self._plain_types:
            own = [base for base in kind.__mro__ if not purity.is_pure(base)]
            specials = [member for base in own for name, member in vars(base).items() if name[0] == name[-1] == "_"]
            written = [member for member in specials if type(member) is FunctionType and not purity.is_pure(member)]
            has_state = issubclass(kind, RUN_TIME) or (issubclass(kind, tuple) and kind.__dictoffset__)
            self._plain_types[kind] = not written and not has_state
        return self._plain_types[kind]

    def class_of(self, value: Any) -> type:
        """An object can be given another class, as IPython's autoreload does."""
        is_fixed = type(value).__flags__ & IMMUTABLE_TYPE or isinstance(value, (tuple, *_SHARED, *RUN_TIME))
        return type(value) if is_fixed else self.read(type, value)

    def user_method(self, value: Any, name: str) -> FunctionType | None:
        """The method, if it is Python code that is not on the allow-list."""
        member = None if isinstance(value, RUN_TIME) else self.captures.member(self.class_of(value), name)
        return member if type(member) is FunctionType and not purity.is_pure(member) else None

    def asks_again(self, getter: FunctionType, owner: Any) -> bool:
        """Whether a getter is called before each run, and not read: an installed package's, on an outside object."""
        return purity.is_installed(getter) and not isinstance(owner, tuple) and not self.ownership.owns(owner)

    def watch(self, container: Any) -> Any:
        """The kernel depends on which things the container holds."""
        if not self.ownership.owns(container) and can_change(container):
            self.captures.watch(container)
        return container

    def read(self, function: Callable[..., Any], owner: Any, *args: Any) -> Any:
        """The kernel depends on one thing that the owner holds."""
        return function(owner, *args) if self.ownership.owns(owner) else self.captures.read(function, owner, *args)

    def apply(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call an operator, or other code that is known to be pure."""
        if all(map(self.is_plain, args)) and all(map(self.is_plain, kwargs.values())):
            result = function(*args, **kwargs)
            if type(result) not in ATOMS:
                self._adopt(result, None)
            return result
        return self._run(function, args, kwargs, (*args, *kwargs.values()))

    def apply_once(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """`apply` for code with hidden state of the kernel's own, which cannot be asked again."""
        return self._run(function, args, kwargs, (*args, *kwargs.values()), repeatable=False)

    def call(self, callee: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Call anything, or raise NotPure with nothing changed."""
        given = (*args, *kwargs.values())
        if purity.is_query(callee):
            self.captures.expect(callee, args, kwargs, result := callee(*args, **kwargs))
            return result
        key = (callee, *kwargs, constant_key(given)) if isinstance(callee, _CODE) and self.is_plain(given) else None
        if key is not None and key in self._results:
            return self._results[key]
        result = self._run(callee, args, kwargs, (callee, *given))
        if key is not None and self.is_plain(result):
            self._results[key] = result
        return result

    def steps(self, iterator: Iterator[Any], roots: Sequence[Any]) -> Iterator[Any]:
        """The items of a native iterator that was made from `roots`. Each step that runs the user's code is checked."""
        if not Survey(self.captures, roots).runs_code:
            return iterator
        return self._checked_steps(iterator, roots)

    def generator(self, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> tuple[Iterator[Any] | None, bool]:
        """A generator that Python may run, if it may, and whether it has nothing to do with run time."""
        roots = (callee, *args, *kwargs.values())
        survey = Survey(self.captures, roots)
        if survey.obstacle or survey.asks or survey.is_for_run_time:
            return None, not survey.is_for_run_time
        return self._checked_steps(callee(*args, **kwargs), roots), True

    def _checked_steps(self, iterator: Iterator[Any], roots: Sequence[Any]) -> Iterator[Any]:
        while (item := self._run(next, (iterator, MISSING), {}, roots, repeatable=False)) is not MISSING:
            yield item

    def admit(self, value: Any, receiver: str) -> Any:
        """Check a value that library code gets in the middle of a call, from a callback or an iterator."""
        if is_runtime(value):
            raise Fault(f"{receiver}() cannot take run-time values; write a `for` loop instead")
        if not self.is_plain(value):
            self.apply_once(id, (value,), {})
        return value

    def _run(
        self, callee: Any, args: Sequence[Any], kwargs: dict[str, Any], roots: Sequence[Any], repeatable: bool = True
    ) -> Any:
        survey = Survey(self.captures, roots)
        if survey.obstacle == RUN_TIME_VALUE:
            raise NotPure(
                "this object holds run-time values, which only inlined code can use; use its attributes", survey
            )
        if survey.obstacle:
            raise NotPure(
                f"{survey.obstacle} is not known to depend on its arguments alone, and a kernel would evaluate it just "
                "once, when compiling; compute this outside and pass it in, or fix its value with functools.cache",
                survey,
            )
        try:
            result = callee(*args, **kwargs)
            changed = survey.changed()
        except Exception:  # `hasattr` and the like make a result of that.
            survey.undo()
            self._watch_all(survey)
            raise
        try:
            for value in changed:
                self.ownership.require_mutable(value)
            self._note_reads(survey, callee, args, kwargs, result if repeatable else MISSING)
        except Fault as fault:
            survey.undo()
            raise NotPure(str(fault), survey) from None
        for value in changed:
            self._adopt_parts(value, survey)
        self._adopt(result, survey)
        return result

    def _note_reads(self, survey: Survey, callee: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        """Making the call again is exact, and costs no more than it reads. Where it cannot be made, all is watched."""
        data = [value for value, _ in survey.held if not isinstance(value, _CODE)]
        alone = not survey.calls_back and not any(map(self.ownership.owns, data))
        repeats = (data or survey.asks) and alone and result is not MISSING and self._is_comparable(result, survey)
        if repeats:
            self.captures.expect(callee, args, kwargs, result)
        elif survey.asks:
            raise Fault("this cannot use a cached function or the environment; call that directly, and pass the result")
        if not repeats or survey.may_store:  # A store that changes nothing today may change something later.
            self._watch_all(survey)

    def _watch_all(self, survey: Survey) -> None:
        for value, contents in survey.held:
            if not self.ownership.owns(value):
                self.captures.watch(value, contents)

    def _is_comparable(self, result: Any, survey: Survey) -> bool:
        if isinstance(result, tuple):
            return all(self._is_comparable(part, survey) for part in stored(result))
        return id(result) in survey.seen or self.is_plain(result)

    def _adopt(self, value: Any, survey: Survey | None) -> None:
        """Whatever a call gives that it could not reach beforehand is new, and so the kernel's own."""
        if type(value) in ATOMS or isinstance(value, _SHARED) or (survey and id(value) in survey.seen):
            return
        if isinstance(value, ARRAYS):
            value = root_of(value)
            if value.base is not None or (survey and id(value) in survey.memory):
                return
        if not self.ownership.owns(value):
            if can_change(value):
                self.ownership.made(value)
            self._adopt_parts(value, survey)

    def _adopt_parts(self, value: Any, survey: Survey | None) -> None:
        if not isinstance(value, np.ndarray):
            contents = contents_of(value)
            if not ATOMS.issuperset(map(type, parts := [*contents.parts, *contents.attributes.values()])):
                for part in parts:
                    self._adopt(part, survey)
