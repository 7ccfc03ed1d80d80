"""A profile in the Trace Event format, which Perfetto opens: a process for each core, and a thread for each pipe."""

from __future__ import annotations

import json
from collections.abc import Iterator

import numpy as np

from ptokit.backends.sim.timing.excerpt import Excerpt
from ptokit.backends.sim.timing.recording import NOTHING, SCALAR_WORK, Step, callers, short_place
from ptokit.dtypes import Array
from ptokit.isa.costs import CYCLES_PER_MICROSECOND
from ptokit.passes.scheduling.pipes import PIPES


def trace_text(excerpt: Excerpt, title: str) -> str:
    about = json.dumps({"profile": title, "note": excerpt.note})
    return f'{{"displayTimeUnit":"ns","otherData":{about},"traceEvents":[\n' + ",\n".join(_events(excerpt)) + "\n]}\n"


def _events(excerpt: Excerpt) -> Iterator[str]:
    slices = excerpt.slices
    pipes = np.array([PIPES.index(step.pipe) for step in excerpt.steps], int)[slices["step"]]
    # Perfetto takes 0 for no process, and wants a thread's id to be unique among all processes.
    processes = slices["core"] + 1
    threads = processes * 1000 + pipes
    for process in np.unique(processes).tolist():
        names = {"name": excerpt.name_of(process - 1)}
        yield json.dumps({"ph": "M", "name": "process_name", "pid": process, "args": names})
    for thread in np.unique(threads).tolist():
        names = {"name": PIPES[thread % 1000].name}
        yield json.dumps({"ph": "M", "name": "thread_name", "pid": thread // 1000, "tid": thread, "args": names})
    # It keeps whole nanoseconds. Rounding the ends, and not the lengths, keeps neighbours from overlapping.
    starts, ends = (np.rint(slices[end] * 1000 / CYCLES_PER_MICROSECOND) for end in ("start", "end"))
    columns = zip(processes.tolist(), threads.tolist(), (starts / 1000).tolist(), strict=True)
    places = [f'"pid":{process},"tid":{thread},"ts":{start}' for process, thread, start in columns]
    labels = list(map(_label, excerpt.steps))
    lengths, steps = ((ends - starts) / 1000).tolist(), slices["step"].tolist()
    shown = ends > starts  # It would draw a slice of no length inside the next.
    for at in np.flatnonzero(shown).tolist():
        yield f'{{"ph":"X",{places[at]},"dur":{lengths[at]},{labels[steps[at]]}}}'
    sources = _nearest_shown(excerpt.arrows["source"], threads, shown, after=False)
    targets = _nearest_shown(excerpt.arrows["target"], threads, shown, after=True)
    for number, (source, target, flag) in enumerate(zip(sources, targets, excerpt.arrows["flag"], strict=True)):
        if NOTHING not in (source, target):
            flow = f'"cat":"flag","name":"flag {flag}","id":{number}'
            yield f'{{"ph":"s",{places[source]},{flow}}}'
            yield f'{{"ph":"f","bp":"e",{places[target]},{flow}}}'


def _nearest_shown(wanted: Array, threads: Array, shown: Array, after: bool) -> Array:
    """Each wanted slice if it is shown, or else its neighbour on the same thread."""
    count = len(threads)
    keys = threads * count + np.arange(count)
    ordered = np.concatenate([[NOTHING], np.sort(keys[shown]), [np.iinfo(np.int64).max]])
    found = ordered[ordered.searchsorted(keys[wanted], "left" if after else "right") - (not after)]
    return np.where(found // count == threads[wanted], found % count, NOTHING)


def _label(step: Step) -> str:
    details = {}
    if step.location:
        details["line"] = f"{short_place(step.location)}  {step.location.text}"
        if step.location.caller:
            details["from"] = ", ".join(map(short_place, callers(step.location)))
    if step.name != SCALAR_WORK:
        details |= {"operands": "; ".join(step.operands), "cost": str(step.source)}
    return json.dumps({"name": step.name, "args": details}, separators=(",", ":"))[1:-1]
