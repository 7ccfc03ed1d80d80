"""Python that a kernel must either follow exactly or refuse, whatever the compiler does with it."""

import dataclasses
import functools
import importlib
import linecache
import math

import numpy as np
import pytest
from support.scalar_functions import PAIRS, apply, results

import ptokit.lang as pto
from ptokit import KernelError

TOTALS = [0]


def break_after_continue(a, b):
    found = -1
    for x in (1, 2, 3):
        if x < a + b:
            continue
        found = x
        break
    return found


def return_after_continue(a, b):
    for x in (1, 2, 3):
        if x <= a:
            continue
        return x * b
    return 99


def return_after_break(a, b):
    for x in (1, 2):
        if x == a:
            break
        return x + b
    return 99


def first_is_zero(pairs):
    return any(value == 0 for _, value in pairs)


def calls(function):
    return function() == 0


def hidden_in_other_objects(a, b):
    lazy = first_is_zero(enumerate([a])) + 2 * first_is_zero({"b": b}.items())
    return lazy + 4 * calls(functools.partial(abs, a)) + 8 * first_is_zero(zip("a", [b], strict=True))


def extend(values, *more):
    values += more


def lists_are_shared(a, b):
    values = [a]
    extend(values, b)
    part = values[:1]
    part.append(5)
    return sum(values) + 100 * sum(part)


def equality(a, b):
    return (
        ((a, b) == (1, 2))
        + 2 * ((a, b) != (b, a))
        + 4 * ((a,) == (a, b))
        + 8 * ("a" in {"a": a})
        + 16 * ((a, 1) in [(0, 1)])
    )


def types_of_scalars(a, b):
    return isinstance(a, int) + 2 * isinstance(a / 2, float) + 4 * isinstance(a < b, bool) + 8 * isinstance(a, float)


class Scaler:
    def __call__(self, value):
        return 3 * value


SCALER = Scaler()


def other_callables(a, b):
    weights = sorted((1, 3, 2), key=lambda weight: -weight)
    return SCALER(a) + next(w for w in weights if w < 3) + sum(divmod(a, 2)) + math.prod((a, b))


def long_expressions(a, b):
    state = [a, b]
    for _ in tuple(range(12)):
        state[0] = (state[0] + state[1]) % 1009
        state[1] = (state[0] ^ state[1]) + state[0]
    return sum([a + i for i in range(400)]) + state[1]


def backwards(a, b):
    return sum(reversed(range(a)))


def guarded_faults(a, b):
    if a > 100:
        raise ValueError("a is {too} large")
    if b > 100:
        assert False, "b is too large"  # noqa: B011
    return a


@pytest.mark.parametrize(
    "function",
    [
        break_after_continue,
        return_after_continue,
        return_after_break,
        hidden_in_other_objects,
        lists_are_shared,
        equality,
        types_of_scalars,
        other_callables,
        long_expressions,
        guarded_faults,
        backwards,
    ],
)
def test_it_agrees_with_python(function):
    assert results(function) == [function(a, b) for a, b in PAIRS]


@pytest.mark.parametrize("function", [break_after_continue, return_after_continue, return_after_break])
def test_jumps_out_of_unrolled_loops_in_native_code(function):
    assert results(function, "cpu") == [function(a, b) for a, b in PAIRS]


@pytest.mark.parametrize("backend", ["sim", "cpu"])
def test_raise_is_a_fault_only_where_it_is_reached(backend):
    with pytest.raises(KernelError, match=r"ValueError: a is \{too\} large"):
        results(guarded_faults, backend, [(101, 0)])
    with pytest.raises(KernelError, match="b is too large"):
        results(guarded_faults, backend, [(0, 101)])


def append_after_continue(a, b):
    kept = []
    for x in (1, 2, 3):
        if x == a:
            continue
        kept.append(x)
    return sum(kept)


def keep_if_positive(kept, value):
    if value <= 0:
        return
    kept.append(value)


def append_after_return(a, b):
    kept = []
    keep_if_positive(kept, a)
    return len(kept)


def python_appends_in_a_branch(a, b):
    kept = []
    if a:
        keep_if_positive(kept, 1)
    return len(kept)


def global_counter(a, b):
    TOTALS[0] += 1
    return a


def run_time_key(a, b):
    return {1: 10}.get(a, 0)


def run_time_search(a, b):
    return [1, 2].count(a)


def run_time_filter(a, b):
    return sum([x for x in (a, b) if x > 0])


def calls_a_kernel(a, b):
    return apply(a, b, None)


@dataclasses.dataclass(frozen=True)
class Settings:
    scale: float


def impossible_tile(a, b):
    return pto.Tile(np.int32, (2**31, 2**31))


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (append_after_continue, "cannot change here"),
        (append_after_return, "cannot change here"),
        (python_appends_in_a_branch, "cannot change here"),
        (global_counter, "cannot change here"),
        (run_time_key, "known when compiling"),
        (run_time_search, "use =="),
        (run_time_filter, "cannot filter at run time"),
        (calls_a_kernel, "needs no decorator"),
        (impossible_tile, "use smaller tiles"),
    ],
)
def test_what_cannot_follow_python_is_refused(function, advice):
    with pytest.raises(KernelError, match=advice):
        results(function)


def test_a_helper_takes_effect_once():
    def add_tiles(found, numbered):
        found.append(0)
        for _ in numbered:
            found.append(pto.Tile(np.int32, (1, 8)))

    def count(out):
        out[0] += 1
        return {"a": 1}

    @pto.kernel
    def once(out: pto.Tensor):
        for _ in count(out).values():
            found = []
            add_tiles(found, enumerate("abc"))
            out[1] = len(found)

    out = np.zeros(2, np.int64)
    once.run(out, backend="sim")
    assert out.tolist() == [1, 4]


def test_a_decorated_kernel_runs_its_wrapper():
    def twice(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            function(*args, **kwargs)
            function(*args, **kwargs)

        return wrapper

    @pto.kernel
    @twice
    def größer(out: pto.Tensor, *, by: int):
        out[0] += by

    out = np.zeros(1, np.int64)
    größer.run(out, by=3, backend="sim")
    assert out[0] == 6


def test_zeros_keep_their_sign_in_floats_and_in_dataclasses():
    @pto.kernel
    def write(out: pto.Tensor, value: float, settings: pto.Const):
        out[0], out[1] = value, settings.scale

    out = np.ones(2)
    for zero in (0.0, -0.0):
        write.run(out, zero, Settings(zero), backend="sim")
        assert out.tobytes() == np.array([zero, zero]).tobytes()


def test_a_change_to_any_container_is_noticed():
    table = bytearray([1])

    def look_up(a, b):
        return table[0]

    assert results(look_up)[0] == 1
    table[0] = 2
    assert results(look_up)[0] == 2


def test_a_helpers_source_follows_reloads_and_not_edits(tmp_path, monkeypatch):
    file = tmp_path / "edited_helpers.py"
    monkeypatch.syspath_prepend(tmp_path)
    file.write_text("def helper(a, b):\n    return 1\n")
    module = importlib.import_module(file.stem)
    assert results(module.helper)[0] == 1
    file.write_text("def helper(a, b):\n    return 22\n")
    assert results(importlib.reload(module).helper)[0] == 22
    file.write_text("def helper(a, b):\n    return 333\n")
    linecache.checkcache()
    assert results(functools.partial(module.helper))[0] == 22


def test_torch_tensors_that_numpy_cannot_import():
    torch = pytest.importorskip("torch")

    @pto.kernel
    def double(out: pto.Tensor, x: pto.Tensor):
        out[0] = 2 * x[0]

    out = torch.zeros(1, dtype=torch.bfloat16)
    with torch.no_grad():
        double.run(out, torch.nn.Parameter(torch.tensor([1.5])), backend="sim")
    assert out.item() == 3
