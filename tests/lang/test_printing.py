"""`print` and the messages of faults, against what Python and NumPy write."""

import math
import shutil
import subprocess
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
from support import emulator

import ptokit.lang as pto
from ptokit import KernelError, ir
from ptokit.backends import print_log, printf

HOSTILE = '"); abort(); /* %s %n \\ ??/ {0} é\n'


@pytest.fixture(params=["sim", "cpu", "cuda"])
def backend(request):
    if request.param != "cuda":
        yield request.param
    elif reason := emulator.why_no_emulator():
        pytest.skip(reason)
    else:
        with emulator.emulated():
            yield "cuda"


class Point(NamedTuple):
    x: int
    label: str


def report(text):
    print(text, end="!\n")


def scalars(big: pto.Tensor, n: int, real: float):
    total = 0
    for i in range(n):
        print("round", i, i > 0, total, sep=", ")
        total += real
    print(f"{n:+05d} {n:#x} {n:*^9,} {n:.2f} {real} {real!r:>24} {real:.3e} {real:8.1%} {n > 1} {n > 1:d} {big[0]}")
    print(big.shape, [n, (real, "a")], {"n": n}, Point(n, "p"), real * math.inf, -0.0 * n)
    report("n is " + f"{n}")
    print(HOSTILE, f"{HOSTILE}{n}")
    print()


@pytest.mark.sampled
def test_scalars_print_as_in_python(backend, capsys):
    big = np.array([2**64 - 1], np.uint64)
    scalars(big, 3, 0.1)
    expected = capsys.readouterr().out
    pto.kernel(scalars).run(big, 3, 0.1, backend=backend)
    assert capsys.readouterr().out == expected


@pto.kernel
def arrays(x: pto.Tensor):
    tile = pto.load(x[0], (8, 32))
    print("tile", tile)
    print(f"{tile[1:3, 2:4]:6.2f} and\n{tile.astype(np.float32) > 2}")
    print(x, x[:, 0, :0])


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", [np.float16, np.int8, ml_dtypes.bfloat16])
def test_tiles_and_views_print_as_in_numpy(backend, dtype, capsys):
    if backend == "cuda" and dtype is not np.float16:
        pytest.skip("one type is enough for the emulator")
    x = (np.arange(30).reshape(2, 3, 5) / 3).astype(dtype)
    arrays.run(x, backend=backend)
    window = np.array2string(x[0, 1:3, 2:4].astype(float), formatter={"all": "{:6.2f}".format})
    assert capsys.readouterr().out == f"tile {x[0]}\n{window} and\n{x[0] > 2}\n{x} []\n"


@pto.kernel
def take_turns(x: pto.Tensor):
    print("before", pto.core_id())
    pto.SYNCALL()
    print("after", pto.core_id())


@pytest.mark.sampled
def test_cores_print_in_turn_up_to_each_barrier(backend, capsys):
    take_turns.run(np.zeros(1), cores=2, backend=backend)
    assert capsys.readouterr().out == "before 0\nbefore 1\nafter 0\nafter 1\n"


@pto.kernel
def guarded(x: pto.Tensor, limit: float):
    for i in range(x.shape[0]):
        assert x[i] <= limit, f"x[{i}] = {x[i]:.1f} is over {limit} {{really}}, by {x[i + 1]}"
        if x[i] < 0:
            raise ValueError(f"{x[i]} of {x.shape} is negative")


def test_a_faults_message_shows_values(backend):
    guarded.run(np.array([1.0, 2.0]), 2.5, backend=backend)  # The message would read past the end.
    for x, message in (([1, 3, 7], "x[1] = 3.0 is over 2.5 {really}, by 7.0"), ([-2], "ValueError: -2.0 of (1,) is")):
        with pytest.raises(KernelError) as caught:
            guarded.run(np.array(x, float), 2.5, backend=backend, cores=2)
        assert caught.value.message.startswith(message)
        assert caught.value.location.text.startswith(("assert", "raise"))


@pto.kernel
def count_up(x: pto.Tensor, n: int):
    for i in range(n):
        print(x[i])


@pytest.mark.sampled
def test_what_was_printed_before_a_fault_is_shown(backend, capsys):
    with pytest.raises(KernelError, match="index 2 is outside"):
        count_up.run(np.arange(2), 3, backend=backend)
    assert capsys.readouterr().out == "0\n1\n"


def test_output_past_the_limit_is_cut_with_a_note(monkeypatch, capsys):
    monkeypatch.setattr(print_log, "MOST_WORDS", 5)
    count_up.run(np.arange(9), 9)
    assert capsys.readouterr().out == "0\n1\n\n[core 0 printed more than the 5 values that it has room for]\n"


@pto.kernel
def call(x: pto.Tensor, body: pto.Const):
    body(x)


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        (lambda x: print(f"{x[0]:d}"), "Unknown format code 'd'"),
        (lambda x: print(f"{x[0]:{x.shape[0]}}"), "must be known when compiling"),
        (lambda x: print("%f" % x[0]), "f-string"),  # noqa: UP031
        (lambda x: print(str(x[0])), "f-string"),
        (lambda x: report(f"{x}"), "print it at once"),
        (lambda x: print(x[0], file=x), "standard output"),
    ],
)
def test_what_cannot_be_printed(body, advice):
    with pytest.raises(KernelError, match=advice):
        call.run(np.zeros(1), body, backend="sim")


@pto.kernel
def exported(x: pto.Tensor, n: int):
    print(HOSTILE, f"{n:+05d} {n:#x} {n:<4}| {x[0]:.2f} {x[0]:8.1%} {x[0]} {n > 1} {n:.1e}")
    print(pto.load(x, 8) * 2)
    assert n > 0, f"{n} is not positive"


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_an_export_prints_with_printf(tmp_path, capsys):
    x = np.array([0.5, 2], np.float32)
    program, _ = exported.bind(x, 3)
    statement = next(step for step in ir.walk(program.body) if isinstance(step, ir.Print))
    spelling = {"b": "true", "i": "3", "f": "0.5"}
    call = ", ".join(printf.arguments(statement, lambda value: spelling[value.dtype.kind], "float"))
    (tmp_path / "main.cpp").write_text(f"#include <cstdio>\nint main() {{ std::printf({call}); }}\n")
    subprocess.run(["g++", "-Wall", "-Werror", "-trigraphs", "main.cpp", "-o", "main"], cwd=tmp_path, check=True)
    printed = subprocess.run([tmp_path / "main"], capture_output=True, encoding="utf-8", check=True).stdout
    for target, ending, function in (("a2a3", "cpp", "PTOKIT_PRINT("), ("cuda", "cu", "printf(")):
        exported.export(tmp_path / target, x, 3, target=target)
        text = (tmp_path / target / f"exported.{ending}").read_text(encoding="utf-8")
        assert function in text and call.partition('", static_cast')[0] in text
    assert capsys.readouterr().out.startswith(printed)  # The export for a chip simulates the kernel.
