"""A profile as one HTML page that needs no other file."""

from __future__ import annotations

import json
from importlib import resources
from string import Template
from typing import TYPE_CHECKING, Any

from ptokit.backends.sim.timing.excerpt import Excerpt
from ptokit.backends.sim.timing.recording import callers, functions_of, short_place
from ptokit.dtypes import Array
from ptokit.errors import Location
from ptokit.isa.costs import COSTS, CYCLES_PER_MICROSECOND
from ptokit.isa.targets import TARGETS
from ptokit.passes.scheduling.pipes import PIPES

if TYPE_CHECKING:
    from ptokit.backends.sim.timing.report import Profile

_SCRIPTS = ("tracks.js", "chart.js", "page.js")
_LINES_SHOWN = 30


def page_text(profile: Profile, excerpt: Excerpt) -> str:
    """Users' text reaches the page only as JSON, with no `<` that could end its element."""
    data = json.dumps(_data(profile, excerpt), separators=(",", ":")).replace("<", "\\u003c")
    script = "\n".join(map(_read, _SCRIPTS))
    return Template(_read("page.html")).substitute(style=_read("page.css"), script=script, data=data)


def _read(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text(encoding="utf-8")


def _data(profile: Profile, excerpt: Excerpt) -> dict[str, Any]:
    locations = dict.fromkeys(step.location for step in excerpt.steps if step.location)
    numbers: dict[Location | None, int] = {location: number for number, location in enumerate(locations)}
    buffers = dict.fromkeys(tile.loc for tile, _ in excerpt.placements)
    return {
        "title": profile.title,
        "note": excerpt.note,
        "cycles": profile.recording.cycles,
        "clock": CYCLES_PER_MICROSECOND,
        "launch": profile.launch_microseconds,
        "instructions": profile.instructions,
        "bottleneck": profile.dearest_pipe.name,
        "unmeasured": profile.unmeasured,
        "bases": {basis.value: share for basis, share in profile.bases.items()},
        "pipes": [pipe.name for pipe in PIPES],
        "shares": [[use.name, use.busy, use.critical] for use in profile.pipes],
        "flagDelay": COSTS[profile.target]["core flag"].cycles(),
        "groupSize": profile.recording.group_size,
        "byInstruction": profile.by_instruction,
        "byFunction": profile.by_function[:_LINES_SHOWN],
        "functions": list(map(functions_of, locations)),
        "lines": [[numbers[location], *rest] for location, *rest in profile.lines[:_LINES_SHOWN]],
        "locations": [[[short_place(at), at.text] for at in (place, *callers(place))] for place in locations],
        "steps": [
            {
                "name": step.name,
                "pipe": PIPES.index(step.pipe),
                "location": numbers.get(step.location),
                "cost": str(step.source),
                "operands": step.operands,
            }
            for step in excerpt.steps
        ],
        "buffers": {loc.name: TARGETS[profile.target].capacity(loc) for loc in buffers},
        "placements": [
            {
                "name": tile.name,
                "type": f"{tile.shape[0]} × {tile.shape[1]} {tile.dtype}",
                "buffer": tile.loc.name,
                "start": address,
                "stop": address + tile.nbytes,
            }
            for tile, address in excerpt.placements
        ],
        "slices": _columns(excerpt.slices, "start", "end", "step", "core")
        | {"critical": excerpt.critical.view("u1").tolist()},
        "arrows": _columns(excerpt.arrows, "source", "target", "flag"),
        "lives": _columns(excerpt.lives, "placement", "first", "last"),
    }


def _columns(table: Array, *names: str) -> dict[str, list[float]]:
    return {name: table[name].round(1).tolist() for name in names}
