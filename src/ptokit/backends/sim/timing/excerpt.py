"""The part of a long run that the pictures show."""

from __future__ import annotations

import numpy as np

from ptokit.backends.sim.timing.recording import Recording
from ptokit.dtypes import Array

MOST_SLICES = 600_000


class Excerpt:
    """Whole cores or groups, the slowest first, or else the start of the slowest. `note` says what is left out.

    `critical` marks the slices on the critical path.
    """

    def __init__(self, recording: Recording, most: int) -> None:
        self.steps, self.placements = recording.steps, recording.placements
        self.name_of = recording.name_of
        kept, self.note = _chosen(recording, most)
        numbers = np.cumsum(kept) - 1
        critical = np.zeros(len(kept), bool)
        critical[recording.critical_path()[0]] = True
        self.slices, self.critical = recording.slices[kept], critical[kept]
        self.arrows = _among(recording.arrows, ("source", "target"), kept, numbers)
        self.lives = _among(recording.lives, ("first", "last"), kept, numbers)


def _chosen(recording: Recording, most: int) -> tuple[Array, str]:
    slices, unit = recording.slices, "group" if recording.mixed else "core"
    if len(slices) <= most:
        return np.ones(len(slices), bool), ""
    cores = slices["core"] // recording.group_size
    counts = np.bincount(cores)
    slowest = cores[slices["end"].argmax()]
    order = np.argsort(np.arange(len(counts)) != slowest, kind="stable")
    shown = order[np.cumsum(counts[order]) <= most]
    if len(shown):
        return np.isin(cores, shown), f"The run is long, so the timeline has {len(shown)} of its {len(counts)} {unit}s."
    cut = np.sort(slices["start"][cores == slowest])[most]
    note = f"The run is long, so the timeline has only the first {cut:,.0f} cycles of {unit} {slowest}."
    return (cores == slowest) & (slices["start"] < cut), note


def _among(table: Array, ends: tuple[str, str], kept: Array, numbers: Array) -> Array:
    rows: Array = table[kept[table[ends[0]]] & kept[table[ends[1]]]]
    for end in ends:
        rows[end] = numbers[rows[end]]
    return rows
