"""A kernel is compiled again when, and only when, something that it depends on has changed."""

import abc
import dataclasses
import decimal
import enum
import functools
import os
import types
from typing import NamedTuple

import numpy as np
import pytest
from support.scalar_functions import apply, collector, results

CASES, case = collector()
SCALE = 1


def rescale(patch):
    patch.setitem(globals(), "SCALE", 2)


def scale():
    return SCALE


@case()
def a_global_through_helpers(patch):
    return (lambda: (lambda: scale())()), rescale


@case()
def a_constructor(patch):
    class Parameters:
        def __init__(self):
            self.values = [scale()]

    return (lambda: Parameters().values[0]), rescale


@case()
def a_default_factory(patch):
    @dataclasses.dataclass
    class Parameters:
        scale: int = dataclasses.field(default_factory=scale)

    return (lambda: Parameters().scale), rescale


@case()
def special_methods(patch):
    class Table:
        __getitem__ = __radd__ = __getattr__ = lambda self, key: SCALE
        __len__ = __int__ = __index__ = lambda self: SCALE

    table = Table()
    return (lambda: table[0] * (0 + table) * table.anything * len(table) * int(table) * (0, 1, 2)[table]), rescale


@case()
def a_property_of_a_new_object(patch):
    class Lazy:
        first = property(lambda self: SCALE)
        second = functools.cached_property(lambda self: SCALE)

    return (lambda: Lazy().first + 10 * Lazy().second), rescale


@case()
def a_key_function(patch):
    def distance(value):
        return abs(value - SCALE)

    return (lambda: min([1, 2], key=distance) + next(filter(distance, (1, 2))) * 10), rescale


@case()
def a_generator(patch):
    def scales():
        yield SCALE

    return (lambda: (0, 1, 2)[next(scales())]), rescale


@case()
def an_attribute_that_appears(patch):
    settings = types.SimpleNamespace()
    return (lambda: getattr(settings, "scale", 1) + hasattr(settings, "scale")), lambda _: setattr(settings, "scale", 5)


@case()
def a_class_attribute_of_a_base(patch):
    class Base:
        scale = 1

    class Derived(Base):
        pass

    return (lambda: Derived().scale + 10 * Derived.scale), lambda _: setattr(Base, "scale", 2)


@case()
def a_method_that_is_hidden(patch):
    class Settings:
        def scale(self):
            return 1

    settings = Settings()
    return (lambda: settings.scale()), lambda _: setattr(settings, "scale", lambda: 2)


@case()
def a_slot(patch):
    class Settings:
        __slots__ = ("scale",)

    (settings := Settings()).scale = 1
    return (lambda: settings.scale), lambda _: setattr(settings, "scale", 2)


@case()
def defaults(patch):
    def scaled(*, by=1):
        return by

    return (lambda: scaled()), lambda _: scaled.__kwdefaults__.update(by=2)


@case()
def swapped_code(patch):
    def one():
        return 1

    return (lambda: one()), lambda _: setattr(one, "__code__", (lambda: 2).__code__)


@case()
def a_partial(patch):
    rounded = functools.partial(int, "11", base=2)
    return (lambda: rounded()), lambda _: rounded.keywords.update(base=3)


@case()
def a_hidden_builtin(patch):
    return (lambda: abs(-1)), lambda patch: patch.setitem(globals(), "abs", lambda value: 2)


@case()
def a_list_in_a_tuple_in_a_dict(patch):
    nested = {"a": ([1],)}
    return (lambda: sum(x for part in nested.values() for x in part[0])), lambda _: nested["a"][0].append(5)


@case()
def the_truth_of_a_list(patch):
    flags = []
    return (lambda: 2 if flags else 1), lambda _: flags.append(0)


@case()
def membership(patch):
    names = {"a"}
    return (lambda: 1 + ("b" in names)), lambda _: names.add("b")


@case()
def an_array_through_a_view(patch):
    table = np.ones((2, 3), np.int64)
    return (lambda: table.T[1:][0, 1] + int(table.sum())), lambda _: table.__setitem__((1, 1), 5)


@case()
def the_sign_of_a_zero(patch):
    values = [0.0]
    return (lambda: 1 + np.signbit(values[0])), lambda _: values.__setitem__(0, -0.0)


@case()
def a_cleared_cache(patch):
    cached = functools.lru_cache(scale)
    return (lambda: cached() + 10 * (lambda: cached())()), lambda patch: (rescale(patch), cached.cache_clear())


@case()
def the_environment(patch):
    patch.delenv("PTOKIT_TEST_SCALE", raising=False)
    return (lambda: int(os.getenv("PTOKIT_TEST_SCALE", "1"))), lambda patch: patch.setenv("PTOKIT_TEST_SCALE", "2")


@case()
def the_decimal_context(patch):
    return (lambda: int(decimal.Decimal(1000) / 3)), lambda patch: patch.setattr(decimal.getcontext(), "prec", 2)


@case()
def a_new_overload(patch):
    size = functools.singledispatch(lambda value: 1)
    return (lambda: size(3)), lambda _: size.register(int, lambda value: 2)


@case()
def an_element_of_a_structured_array(patch):
    table = np.ones(2, [("rows", np.int64)])
    first = table[0]
    return (lambda: first["rows"]), lambda _: table["rows"].fill(5)


@case()
def an_attribute_of_an_enum_member(patch):
    mode = enum.Enum("Mode", "FAST").FAST
    mode.cost = 1
    return (lambda: mode.cost), lambda patch: patch.setattr(mode, "cost", 2)


class Record(NamedTuple):
    rows: int
    scaled = property(lambda self: SCALE)

    def sum(self, **_):
        return SCALE


@case()
def a_method_that_numpy_calls(patch):
    return (lambda: np.sum(Record(1))), rescale


@case()
def a_property_that_a_format_names(patch):
    template = "{0.scaled}"
    return (lambda: int(template.format(Record(1)))), rescale


@case()
def the_globals_of_a_function(patch):
    return (lambda: rescale.__globals__["SCALE"]), rescale


@case()
def another_class_for_an_object(patch):
    old, new = (type("Settings", (), {"rows": lambda self, rows=rows: rows}) for rows in (1, 2))
    settings = old()
    return (lambda: settings.rows()), lambda _: setattr(settings, "__class__", new)


@case()
def another_dict_for_an_object(patch):
    settings = type("Settings", (), {"rows": lambda self: 1})()
    return (lambda: settings.rows()), lambda _: setattr(settings, "__dict__", {"rows": lambda: 2})


def test_a_class_that_is_registered_later_is_seen():
    whole = abc.ABCMeta("Whole", (), {})

    def function(a, b):
        return a + isinstance(1, whole)

    assert results(function, pairs=[(0, 0)]) == [0]
    whole.register(int)
    assert results(function, pairs=[(0, 0)]) == [1]


@pytest.mark.parametrize("how", ["run by Python", "inlined"])
@pytest.mark.parametrize("make", CASES)
def test_a_change_is_seen(make, how, monkeypatch):
    read, change = make(monkeypatch)
    if how == "inlined":  # A helper that holds a module is not run by Python.
        read.module = os

    def function(a, b):
        return a + read()

    def program():
        return apply.bind(np.zeros(1, np.int64), np.zeros((1, 2), np.int64), function)[0]

    before = read()
    assert results(function, pairs=[(0, 0)]) == [before]
    assert program() is program()
    change(monkeypatch)
    assert read() != before
    assert results(function, pairs=[(0, 0)]) == [read()]


def test_a_change_to_what_was_not_read_compiles_nothing():
    settings, table = types.SimpleNamespace(scale=2, steps=0), np.arange(1000)

    def entry(settings):
        return table[settings.scale]

    def function(a, b):
        return a * settings.scale + entry(settings) + table[3]

    arguments = np.zeros(1), np.zeros((1, 2)), function
    program = apply.bind(*arguments)[0]
    settings.steps, table[500] = 1, 0
    assert apply.bind(*arguments)[0] is program


class Named:
    """Equal to any other, as far as Python is concerned."""

    def __init__(self, scale):
        self.scale = scale

    def __eq__(self, other):
        return isinstance(other, Named)

    def __hash__(self):
        return 0

    def __call__(self, a, b):
        return self.scale[0]


def test_a_constant_is_known_by_all_that_it_holds():
    first = Named([1])
    assert results(first)[0] == 1
    first.scale[0] = 2
    assert results(first)[0] == 2
    assert results(Named([3]))[0] == 3
    assert [str(results(Named((zero,)), gives=float)[0]) for zero in (0.0, -0.0)] == ["0.0", "-0.0"]
