"""Run test vectors from the formal PTO specification as real kernels, and compare every bit.

    python tools/conformance.py CASES.json --backend sim|cpu|cuda

A case with a `fault` holds operands that the specification refuses, and passes if ptokit refuses them too.
"""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from staged_call import Staged, run_instruction

import ptokit.lang as pto
from ptokit import KernelError, dtypes
from ptokit.dtypes import Array, DType
from ptokit.isa import INSTRUCTIONS
from ptokit.lang.kernel import BACKENDS

Case = dict[str, Any]

_ROUNDING = {
    "default": "CAST_NONE",
    "RNE": "CAST_RINT",
    "RNA": "CAST_ROUND",
    "RTM": "CAST_FLOOR",
    "RTP": "CAST_CEIL",
    "RTZ": "CAST_TRUNC",
    "RTO": "CAST_ODD",
    "RHB": "CAST_HALF_UP",
}
# The order of an instruction's operands, whichever of them it has.
_ORDER = ("dst", "dst_index", "mem", "acc", "a", "b", "bias", "mask", "src", "src0", "src1", "src2", "index", "filter")
_MEMORY_ORDER = ("dst", "mem", "src", "index", "mask", "expected", "replacement")
_LOCATIONS = {"a": pto.TileType.Left, "b": pto.TileType.Right, "acc": pto.TileType.Acc, "bias": pto.TileType.Bias}


class Outcome(NamedTuple):
    status: Literal["passed", "failed", "skipped"]
    reason: str = ""


def _dtype(tile: Case) -> DType:
    dtype: DType = getattr(dtypes, tile["dtype"].upper())
    return dtype


def _from_bits(bits: Any, dtype: DType) -> Array:
    return np.array(bits, dtypes.unsigned(dtype)).view(dtype)


def _stored(tile: Case, invert: bool = False) -> Array:
    """A tile as the kernel holds it, with a predicate packed."""
    bits = tile.get("bits", [0] * (tile["shape"][0] * tile["shape"][1]))
    values = _from_bits(bits, _dtype(tile)).reshape(tile["shape"])
    values = np.packbits(values, axis=1, bitorder="little") if values.dtype == bool else values
    return (~values.view(np.uint8)).view(values.dtype) if invert else values


def _arguments(case: Case) -> tuple[list[Any], dict[str, Any]]:
    """The scalars and options that a case's attributes stand for."""
    name, scalars, options = case["instruction"], [], {}
    attrs = case["attrs"]
    element = _dtype(case["inputs"].get("src") or next(iter(case["outputs"].values())))
    for key in ("scalar", "start", "scale"):
        if key in attrs:
            scalars.append(_from_bits(attrs[key], dtypes.F32 if key == "scale" else element)[()])
    scalars += [attrs[key] for key in ("zero_point", "diagonal", "row", "col") if key in attrs]
    options |= {key: attrs[key] for key in ("descending", "upper", "sort_width") if key in attrs}
    translations = {
        "mode": lambda value: ("mode", pto.CmpMode[value]),
        "rounding": lambda value: ("mode", pto.RoundMode[_ROUNDING[value]]),
        "saturate": lambda value: ("saturation", pto.SaturationMode["ON" if value else "OFF"]),
        "byte": lambda value: ("byte", pto.HistByte(value)),
        "pad": lambda value: ("pad", pto.PadValue[value.capitalize()]),
    }
    options |= dict(translate(attrs[key]) for key, translate in translations.items() if key in attrs)
    if name in ("TGATHER", "TSCATTER"):
        options["by_row"] = True
    if name.startswith("M"):
        options["byte_base"] = attrs["base"]
    return scalars, options


def execute(case: Case, backend: str) -> dict[str, Array]:
    """The case's outputs, as the back end computes them."""
    name = case["instruction"]
    inputs = {"dst" if key == "old" else key: _stored(tile) for key, tile in case["inputs"].items()}
    # Every bit starts out wrong, so that an element which is never stored cannot pass.
    outputs = {key: _stored(tile, invert=True) for key, tile in case["outputs"].items()}
    operands: dict[str, Any] = {}
    for key in (inputs | outputs).keys() - {"mem"}:
        rows, cols = (inputs | outputs)[key].shape
        loc = pto.TileType.Acc if key == "dst" and "a" in inputs else _LOCATIONS.get(key, pto.TileType.Vec)
        # The specification's tiles are a power of two wide, so most valid regions are partial.
        operands[key] = Staged(inputs.get(key), outputs.get(key), shape=(rows, 1 << (cols - 1).bit_length()), loc=loc)
    if "mem" in inputs:
        memory = operands["mem"] = outputs["mem"] = inputs["mem"]
        if "row_stride" in case["attrs"]:
            shape = (outputs["dst"] if name == "TLOAD" else inputs["src"]).shape
            strides = case["attrs"]["row_stride"], memory.itemsize
            operands["mem"] = np.ndarray(shape, memory.dtype, memory, case["attrs"]["base"], strides)
    ordered = [operands[key] for key in sorted(operands, key=(_MEMORY_ORDER if "mem" in inputs else _ORDER).index)]
    scalars, options = _arguments(case)
    run_instruction(name, *ordered, *scalars, backend=backend, **options)
    return outputs


def _ruling_that_allows(case: Case) -> str | None:
    """The documented ruling by which ptokit accepts operands that the specification refuses."""
    wide = any(_dtype(tile).itemsize == 8 for tile in case["inputs"].values())
    rulings = (ruling for form in INSTRUCTIONS[case["instruction"]] for ruling in form.rulings)
    return next((ruling for ruling in rulings if wide and "64-bit source is allowed" in ruling), None)


def run_case(case: Case, backend: str) -> Outcome:
    try:
        results = execute(case, backend)
    except KernelError as error:
        return Outcome("passed" if "fault" in case else "failed", error.message)
    if "fault" in case:
        ruling = _ruling_that_allows(case)
        return Outcome("skipped", f"ruling: {ruling}") if ruling else Outcome("failed", f"accepted: {case['reason']}")
    for key, tile in case["outputs"].items():
        got, wanted = (array.view(dtypes.unsigned(array.dtype)) for array in (results[key], _stored(tile)))
        if (wrong := np.argwhere(got != wanted)).size:
            at = tuple(wrong[0].tolist())
            return Outcome("failed", f"{key}{list(at)} has bits {got[at]:#x}, not {wanted[at]:#x}")
    return Outcome("passed")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path, help="a JSON file of test vectors")
    parser.add_argument("--backend", choices=BACKENDS, default="sim")
    arguments = parser.parse_args(argv)
    try:
        cases = json.loads(arguments.cases.read_bytes())
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {arguments.cases}: {error}")
    if not isinstance(cases, list) or not cases or not all(isinstance(case, dict) for case in cases):
        parser.error(f"{arguments.cases} is not a list of cases")
    totals: Counter[str] = Counter()
    for number, case in enumerate(cases):
        try:
            outcome = run_case(case, arguments.backend)
        except (LookupError, AttributeError, TypeError, ValueError, OverflowError) as error:
            outcome = Outcome("failed", f"the case could not be run: {error!r}")
        totals[outcome.status] += 1
        if outcome.status != "passed":
            print(f"{outcome.status} {case.get('id', number)}: {outcome.reason}")
    print(", ".join(f"{totals[status]} {status}" for status in ("passed", "failed", "skipped")))
    return 1 if totals["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
