"""Count the machine instructions in a kernel's reading loop, from NVIDIA's disassembler."""

import graphlib
import re
import subprocess
import tempfile
from pathlib import Path

from cuda.pathfinder import find_nvidia_binary_utility

Graph = dict[int, list[int]]
_WIDE_LOAD = re.compile(r"\bLDG\.E\.128\b")


def disassembled(cubin: bytes) -> str:
    program = find_nvidia_binary_utility("nvdisasm")
    if program is None:
        raise SystemExit("this needs nvdisasm: pip install nvidia-cuda-nvdisasm")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.cubin")
        path.write_bytes(cubin)
        return subprocess.run([program, "-c", path], check=True, capture_output=True, encoding="ascii").stdout


def _flow(listing: str) -> tuple[list[str], Graph]:
    """The instructions, and those that may follow each. A warp is taken to be whole, so BRA.DIV never jumps."""
    instructions: list[str] = []
    labels: dict[str, int] = {}
    for label, instruction in re.findall(r"^(\S+):$|^\s+/\*[0-9a-f]+\*/\s+(.*?) ?;", listing, re.M):
        if label:
            labels[label] = len(instructions)
        else:
            instructions.append(instruction)
    following: Graph = {}
    for at, text in enumerate(instructions):
        jump = re.search(r"\bBRA(\.U)? (.*)`\((\S+)\)", text)
        leaves = not text.startswith("@") and (not jump[2] if jump else text.startswith(("EXIT", "RET", "BPT")))
        following[at] = [at + 1] * (not leaves and at + 1 < len(instructions)) + ([labels[jump[3]]] if jump else [])
    return instructions, following


def _without_cycles(following: Graph) -> tuple[Graph, Graph]:
    """Each instruction's predecessors, apart from those that jump back to it; and those."""
    forward: Graph = {0: []}
    back: Graph = {}
    path = {0: iter(following[0])}
    while path:
        at = next(reversed(path))
        if (then := next(path[at], None)) is None:
            del path[at]
        elif then in path:
            back.setdefault(then, []).append(at)
        else:
            if then not in forward:
                path[then] = iter(following[then])
            forward.setdefault(then, []).append(at)
    return forward, back


def reading_loop(listing: str) -> tuple[int, int] | None:
    """The instructions of one turn of the loop that is densest in 16-byte loads, and the bytes that those load.

    It is the longest way through the loads. So every optional step is counted, and the body of an inner loop once.
    """
    instructions, following = _flow(listing)
    forward, back = _without_cycles(following)
    order, turns = list(graphlib.TopologicalSorter(forward).static_order()), []
    for head, ends in back.items():
        longest = {head: (0, 1)}  # Loads, then instructions.
        for at in order:
            if before := [longest[earlier] for earlier in forward[at] if earlier in longest]:
                loads, length = max(before)
                longest[at] = loads + bool(_WIDE_LOAD.search(instructions[at])), length + 1
        turns.append(max((longest[end] for end in ends if end in longest), default=(0, 1)))
    loads, length = max(turns, key=lambda turn: turn[0] / turn[1], default=(0, 1))
    return (length, 16 * loads) if loads else None
