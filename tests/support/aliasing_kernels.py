"""Random manual kernels whose tiles share bytes."""

import dataclasses
import linecache

import numpy as np

import ptokit.lang as pto
from ptokit import ir
from ptokit.dtypes import U8
from ptokit.isa import INSTRUCTIONS
from ptokit.isa.binding import bind
from ptokit.passes.scheduling.schedule import schedule

BYTES = 1024
_SHAPES = ((1, 32), (2, 16), (4, 8), (8, 4), (1, 9), (3, 8), (8, 1))
_TYPES = ("uint8", "int16", "int32", "uint32", "int64")


def views_of_one_buffer(seed):
    """A kernel(out, whole, step) in which tiles move over a loaded buffer and change it in place, and its source.

    Each tile is read before it is written at each of its addresses, so the simulator must accept it.
    """
    rng = np.random.default_rng(seed)

    def pick(choices):
        return choices[rng.integers(len(choices))]

    lines = [f"whole = pto.Tile(np.uint8, (1, {BYTES}))", "pto.TASSIGN(whole, 0)", "pto.TLOAD(whole, x)"]
    rounds = []
    for name in "abcd"[: rng.integers(2, 5)]:
        shape, layout = pick(_SHAPES), pick(("RowMajor", "RowMajor", "ColMajor"))
        declared = f"{name} = pto.Tile(np.{pick(_TYPES)}, {shape}, layout=pto.BLayout.{layout})"
        (lines if rng.random() < 0.6 else rounds).append(declared)
        moves = pick(("0", "turn % 2 * 256", "(turn + 1) % 2 * 256", "turn * 32", "turn * step", "side * 64"))
        rounds += [f"pto.TASSIGN({name}, {32 * rng.integers(4)} + {moves})"]
        change = pick(("pto.TADDS({0}, {0}, turn + 1)", "pto.TNOT({0}, {0})", "{0}[0, 0] = {0}[0, 0] // 3", "pass"))
        rounds += [change.format(name), f"out[0] ^= {name}[{rng.integers(shape[0])}, {rng.integers(shape[1])}] & 255"]
    lines += ["side = 0", "for turn in range(x.shape[0] // 256):", "    side = 1 - side"]
    lines += [f"    {line}" for line in rounds] + ["pto.TSTORE(x, whole)"]
    barrier = "; pto.pipe_barrier(pto.Pipe.ALL)"
    body = [f"    {line}{'' if line.endswith(':') else barrier}\n" for line in lines]
    source = ["@pto.kernel(manual=True)\n", "def views(out: pto.Tensor, x: pto.Tensor, step: int):\n", *body]
    file, namespace = f"<views of one buffer {seed}>", {"pto": pto, "np": np}
    linecache.cache[file] = (0, None, source, file)
    exec(compile("".join(source), file, "exec"), namespace)
    return namespace["views"], "".join(source)


def with_its_buffer_exposed(program):
    """An automatic program made manual, with one more tensor that fills its Vec buffer first and receives it last.

    That tensor then shows every byte that any instruction wrote, and every byte that none did.
    """
    program = schedule(program)
    places = [step for step in ir.walk(program.body) if isinstance(step, ir.Place)]
    ends = (place.address.value + place.tile.nbytes for place in places if place.tile.loc is ir.TileType.Vec)
    size = max(ends, default=32)
    tensor, before, after = ir.Tensor("buffer", U8, 1, 999), ir.Tile(U8, (1, size)), ir.Tile(U8, (1, size))
    view = tensor.whole().as_matrix()

    def transfer(name, tile, operands):
        return [ir.Declare(tile), ir.Place(tile, ir.ZERO), ir.Call(*bind(INSTRUCTIONS[name], operands, {}, None))]

    body = transfer("TLOAD", before, (before, view)) + program.body + transfer("TSTORE", after, (view, after))
    return dataclasses.replace(program, parameters=[*program.parameters, tensor], body=body), size
