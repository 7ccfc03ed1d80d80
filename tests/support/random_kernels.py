"""Random well-typed kernels, for holding one back end to another.

    case = random_kernel(seed, target="a5")
    case.kernel.run(*case.arguments(), backend="sim", target=case.target, cores=case.cores)
    assert not case.differences(case.run("sim"), case.run("cpu"))

To try a range of seeds, from the tests folder:

    python -m support.random_kernels 0 20000 [--backend cpu] [--target a5] [--show]
"""

import argparse
import linecache
import os
import sys
import tempfile
import traceback
from typing import NamedTuple

import numpy as np

import ptokit.lang as pto
from ptokit import ir
from ptokit.dtypes import ELEMENT_TYPES, STORED_TYPES, is_float, name_of, signed, unsigned
from ptokit.isa import INSTRUCTIONS
from support import format_recipes  # noqa: F401  (It registers its recipes.)
from support.kernel_recipes import INTERLUDES, recipe_for
from support.kernel_writer import Argument, Writer

FORMS = [form for forms in INSTRUCTIONS.values() for form in forms]
TYPES = {name_of(dtype): dtype for dtype in STORED_TYPES}
# Each kernel has this many forms in turn, so that a short run of seeds covers them all.
FORMS_IN_TURN = 2
_ATTEMPTS = 200
# The forms that selection kernels are made of, which also fuse.
_FAVOURITES = ("TADD", "TXOR", "TSHRS", "TANDS", "TMAX", "TMULS", "TCVT", "TCMPS", "TSEL", "TCOMPRESS", "TROWSUM")
_ARRANGEMENTS = (
    np.asfortranarray,
    lambda array: array[..., ::-1].copy()[..., ::-1],
    lambda array: np.repeat(array, 3, axis=-1)[..., ::3],
    lambda array: np.concatenate([array, array], axis=-1)[..., array.shape[-1] :],
)


def from_bits(bits, name):
    return np.array(bits, unsigned(TYPES[name])).view(TYPES[name])[()]


class RandomKernel(NamedTuple):
    seed: int
    source: str
    kernel: pto.Kernel
    target: str | None
    cores: int
    forms: frozenset
    parameters: dict
    tolerances: dict

    def arguments(self):
        """New copies each time. Without a target, some arrays are strided, reversed or in Fortran order."""
        rng = np.random.default_rng(self.seed)

        def fresh(array):
            odd = not self.target and rng.random() < 0.25
            return _ARRANGEMENTS[rng.integers(len(_ARRANGEMENTS))](array.copy()) if odd else array.copy()

        return [fresh(value) if isinstance(value, np.ndarray) else value for value in self.parameters.values()]

    def run(self, backend, **options):
        """The arguments, after a run."""
        arguments = self.arguments()
        self.kernel.run(*arguments, backend=backend, target=self.target, cores=self.cores, **options)
        return arguments

    def differences(self, expected, actual):
        """A line for each tensor that differs in any bit, or by too many ulps where a result is approximate."""
        found = []
        for name, a, b in zip(self.parameters, expected, actual, strict=True):
            if isinstance(a, np.ndarray) and (wrong := np.argwhere(_differs(a, b, self.tolerances.get(name, 0)))).size:
                at = tuple(wrong[0].tolist())
                shown = " and ".join(f"{x[at]} ({x.view(unsigned(x.dtype))[at]:#x})" for x in (a, b))
                found.append(f"{name} differs in {len(wrong)} of {a.size} elements, first at {at}: {shown}")
        return found


@np.errstate(all="ignore")
def _differs(a, b, ulps):
    first, second = (array.view(signed(array.dtype)).astype(np.int64) for array in (a, b))
    if not ulps or not is_float(a.dtype):
        return first != second
    exact = np.isnan(a) | np.isnan(b) | (np.signbit(a) != np.signbit(b))
    return np.where(exact, first != second, np.abs(first - second) > ulps)


def _instruction(w, form):
    if w.pool and w.chance(0.2):
        with w.attempt():
            w.pick(INTERLUDES)(w)
    for _ in range(_ATTEMPTS):
        with w.attempt():
            recipe_for(form)(
                w, form, w.dtype([t for t in form.types[w.target] if t in w.dtypes] or form.types[w.target]), w.region()
            )
            return


def _condition(w):
    tiles = [held for held in w.pool if held.rows and held.cols]
    if tiles and w.chance(0.4):
        return f"{w.pick(tiles).text}[0, 0] > 0"
    return w.pick(("item % 2 == 0", "item != 1", f"item < {w.size(w.between(1, 3))}"))


def _statements(w, forms, depth=0):
    """Write the forms in order, some of them inside branches and loops."""
    while forms:
        count = w.between(1, len(forms))
        inner, kind = forms[:count], w.pick(("if", "for")) if depth < 2 and w.chance(0.2) else None
        if kind == "if":
            split = w.between(1, count)
            for heading, part in ((f"if {_condition(w)}:", inner[:split]), ("else:", inner[split:])):
                with w.block(heading):
                    _statements(w, part, depth + 1)
        elif kind == "for":
            with w.block(f"for step{depth} in range({w.size(w.pick((0, 2, 2, 3)))}):"):
                if w.chance(0.3):
                    w.emit(f"if step{depth} == item: {w.pick(('break', 'continue'))}")
                _statements(w, inner, depth + 1)
        else:
            count = 1
            _instruction(w, forms[0])
        forms = forms[count:]


def _exchange(w, loop):
    """After a barrier, each item copies a result that another item, and so perhaps another core, stored."""
    name = w.pick(w.stored)
    array = w.parameters[name]
    with w.attempt():
        w.lines += ["    pto.SYNCALL()", loop]
        held = w.declare(array.dtype, *array.shape[1:])
        w.write("TLOAD", held, Argument(f"{name}[(item + 1) % {w.items}]", ir.Tensor(name, array.dtype, 2, 0).whole()))
        w.store(held)


def random_kernel(seed, target=None, forms=None, dtypes=ELEMENT_TYPES):
    """The kernel for a seed. It keeps to `forms`, apart from the moves that set up operands, and to the target.

    Each form gets one of `dtypes`, if it takes any.
    """
    rng = np.random.default_rng(seed)
    allowed = [form for form in forms or FORMS if target in form.types]
    favourites = [form for form in allowed if form.name in _FAVOURITES] or allowed
    w = Writer(rng, target, items=int(rng.choice([1, 1, 2, 3, 5])), dtypes=dtypes)
    chosen = [allowed[(seed * FORMS_IN_TURN + turn) % len(allowed)] for turn in range(FORMS_IN_TURN)]
    for _ in range(w.pick((0, 1, 1, 2, 2, 3, 4, 9))):
        chosen.insert(w.between(0, len(chosen)), w.pick(favourites if w.chance(0.6) else allowed))
    loop = f"    for item in range(pto.core_id(), {w.size(w.items)}, pto.core_count()):"
    w.lines.append(loop)
    w.emit("pass")
    _statements(w, chosen)
    w.store_unread()
    if w.stored and w.chance(0.1):
        _exchange(w, loop)
    kinds = {name: "pto.Tensor" if isinstance(v, np.ndarray) else type(v).__name__ for name, v in w.parameters.items()}
    heading = f"def random_{seed}({', '.join(f'{name}: {kind}' for name, kind in kinds.items())}):"
    source, file = "\n".join(["@pto.kernel", heading, *w.lines, ""]), f"<random kernel {seed} for {target}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    namespace = {"pto": pto, "TYPES": TYPES, "from_bits": from_bits}
    exec(compile(source, file, "exec"), namespace)
    kernel, cores = namespace[f"random_{seed}"], w.pick((1, 1, 2, 3, 4))
    return RandomKernel(seed, source, kernel, target, cores, frozenset(w.forms), w.parameters, w.tolerances)


def main():
    parser = argparse.ArgumentParser(description="Hold a back end to the simulator on the kernels of a range of seeds.")
    parser.add_argument("start", type=int)
    parser.add_argument("stop", type=int)
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--target")
    parser.add_argument("--show", action="store_true", help="print each kernel before it runs")
    options, failed = parser.parse_args(), []
    seeds = range(options.start, options.stop)
    with tempfile.TemporaryDirectory() as os.environ["PTOKIT_CACHE_DIR"]:
        for seed in seeds:
            try:
                case = random_kernel(seed, options.target)
                if options.show:
                    print(case.source, flush=True)
                problems = case.differences(case.run("sim"), case.run(options.backend))
            except Exception:
                problems = [traceback.format_exc(limit=-2)]
            if problems:
                failed.append(seed)
                print(f"seed {seed}:", *problems, sep="\n", flush=True)
    print(f"{len(seeds) - len(failed)} agreed, {len(failed)} failed", *failed)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
