// The run as tracks: lists of boxes in order of time, which can be searched without visiting every box.

const data = JSON.parse(document.getElementById("data").textContent);
const { slices, arrows, lives } = data;
const stepOf = (slice) => data.steps[slices.step[slice]];

// The first position whose value is above `value`.
function above(sorted, value) {
  let low = 0, high = sorted.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] > value) high = middle;
    else low = middle + 1;
  }
  return low;
}

class Track {
  constructor(items, startOf, endOf) {
    this.items = items.sort((a, b) => startOf(a) - startOf(b));
    this.starts = items.map(startOf);
    this.ends = items.map(endOf);
    let latest = 0, total = 0;
    this.reach = this.ends.map((end) => (latest = Math.max(latest, end)));
    this.totals = [0, ...this.ends.map((end, at) => (total += end - this.starts[at]))];
  }

  // The positions of the boxes between two times, as a start and a stop.
  between(from, to) {
    return [above(this.reach, from), above(this.starts, to)];
  }

  at(time, slack) {
    for (const margin of [0, slack]) {
      const [first, stop] = this.between(time - margin, time + margin);
      if (first < stop) return this.items[first];
    }
  }
}

const sliceTrack = (items) => new Track(items, (at) => slices.start[at], (at) => slices.end[at]);

// Pairs of a key and its numbers, in order of key.
function grouped(numbers, keyOf) {
  return [...Map.groupBy(numbers, keyOf)].sort((a, b) => a[0] - b[0]);
}

const coreLives = new Map(grouped(lives.first.keys(), (life) => slices.core[lives.first[life]]));
const coreArrows = new Map(grouped(arrows.flag.keys(), (arrow) => slices.core[arrows.source[arrow]]));

const cores = grouped(slices.core.keys(), (slice) => slices.core[slice]).map(([number, own]) => ({
  number,
  end: own.reduce((latest, slice) => Math.max(latest, slices.end[slice]), 0),
  pipes: grouped(own, (slice) => stepOf(slice).pipe).map(([pipe, items]) => ({ pipe, track: sliceTrack(items) })),
  arrows: new Track(
    coreArrows.get(number) ?? [],
    (arrow) => slices.end[arrows.source[arrow]],
    (arrow) => slices.start[arrows.target[arrow]],
  ),
  tiles: grouped(coreLives.get(number) ?? [], (life) => lives.placement[life]).map(([placement, items]) => ({
    placement: data.placements[placement],
    track: new Track(items, (life) => slices.start[lives.first[life]], (life) => slices.end[lives.last[life]]),
  })),
}));
