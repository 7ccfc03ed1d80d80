"""The code that is too large to inline. Each is compiled once and linked into the kernels that call it."""

from __future__ import annotations

from ptokit.backends.cpu import partial_moves, quicksort, sorting, transposition
from ptokit.backends.cpu.machine import Machine
from ptokit.backends.cpu.writer import Function, Module, Value, constant, pointer
from ptokit.ir import Histogram

_BINS = Histogram.BINS
_TABLE = _BINS + 16  # With room for the bin that is not counted, in whole vectors.
_TABLES = 4  # Elements are counted in these by turns. With one, each of a run of equal bins would wait for the last.


def generate(name: str, machine: Machine) -> str:
    kind, _, element = name.partition(".")
    # The first Zen splits 256-bit operations in two, and takes several cycles to shuffle across the halves.
    halved = machine.cpu == "znver1" and kind in ("sort", "network", "merge")
    module = Module(machine._replace(vector_bytes=16) if halved else machine)
    code = Function(module)
    if kind == "load":
        parameters, result = partial_moves.load_routine(code, element)
    elif kind == "matmul":
        from ptokit.backends.cpu import products  # Other kernels' first calls do not wait for this import.

        parameters, result = products.routine(code, element), None
    else:
        writers = {"histogram": _histogram, "store": partial_moves.store_routine}
        writers |= {"sort": quicksort.sort, "merge": sorting.merge, "transpose": transposition.routine}
        writers |= {"network": sorting.network_sort}
        parameters, result = writers[kind](code, element), None
    heading = f"{result.type if result else 'void'} @ptokit.{name}({', '.join(map(str, parameters))})"
    module.define(name, lambda: code.text(heading, f"ret {result or 'void'}"))
    if module.routines:  # The linker puts a callee's address beside the writable data, and aborts if there is none.
        module.define("beside", lambda: "@beside = internal global i64 1")
    return module.text()


def _histogram(code: Function, _: str) -> list[Value]:
    counts, bins, length = pointer("%counts"), pointer("%bins"), Value("i64", 1, "%length")
    lanes = code.machine.vector_bytes // 4
    memory = code.buffer(4 * _TABLE * _TABLES)
    tables = [code.offset(memory, "i32", _TABLE * index) for index in range(_TABLES)]

    def tally(table: Value, index: Value) -> None:
        bin_ = code.cast("zext", code.load(code.offset(bins, "i16", index), "i16"), "i64")
        cell = code.offset(table, "i32", bin_)
        code.store(cell, code.op("add", code.load(cell, "i32"), 1))

    with code.count(0, _TABLE, lanes) as at:
        for table in tables:
            code.store(code.offset(table, "i32", at), constant("i32", 0, lanes))
    whole = code.op("and", length, -2 * _TABLES)
    with code.count(0, whole, 2 * _TABLES) as index:
        for step, table in enumerate(tables * 2):
            tally(table, code.op("add", index, step))
    with code.count(whole, length) as index:
        tally(tables[0], index)
    with code.count(0, _BINS, lanes) as at:
        total, *others = (code.load(code.offset(table, "i32", at), "i32", lanes) for table in tables)
        for other in others:
            total = code.op("add", total, other)
        code.store(code.offset(counts, "i32", at), total)
    return [counts, bins, length]
