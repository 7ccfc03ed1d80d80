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

const groupOf = (slice) => Math.floor(slices.core[slice] / data.groupSize);
const isMixed = data.groupSize > 1;
const ROLES = ["cube", "vector 0", "vector 1"];
const coreName = (number) =>
  isMixed ? `${ROLES[number % data.groupSize]} of group ${Math.floor(number / data.groupSize)}` : `core ${number}`;

const coreLives = new Map(grouped(lives.first.keys(), (life) => slices.core[lives.first[life]]));

const cores = grouped(slices.core.keys(), (slice) => slices.core[slice]).map(([number, own]) => ({
  number,
  end: own.reduce((latest, slice) => Math.max(latest, slices.end[slice]), 0),
  pipes: grouped(own, (slice) => stepOf(slice).pipe).map(([pipe, items]) => ({ pipe, track: sliceTrack(items) })),
  tiles: grouped(coreLives.get(number) ?? [], (life) => lives.placement[life]).map(([placement, items]) => ({
    placement: data.placements[placement],
    track: new Track(items, (life) => slices.start[lives.first[life]], (life) => slices.end[lives.last[life]]),
  })),
}));

const joinsCores = (arrow) => slices.core[arrows.source[arrow]] !== slices.core[arrows.target[arrow]];
const heldBack = (arrow) =>
  slices.start[arrows.target[arrow]] - slices.end[arrows.source[arrow]] < 3 + joinsCores(arrow) * data.flagDelay;
// Which arrows give way last as the view gets crowded.
const rankOf = (arrow) => (joinsCores(arrow) ? 0 : 2) + !heldBack(arrow);

const groupArrows = new Map(
  grouped(
    [...arrows.flag.keys()].filter((arrow) => groupOf(arrows.source[arrow]) === groupOf(arrows.target[arrow])),
    (arrow) => groupOf(arrows.source[arrow]),
  ),
);

// What is shown together: a cube core and its two vector cores, or else one core.
const groups = grouped(cores, (core) => Math.floor(core.number / data.groupSize)).map(([number, members]) => ({
  number,
  cores: members,
  end: Math.max(...members.map((core) => core.end)),
  arrows: grouped(groupArrows.get(number) ?? [], rankOf).map(
    ([, items]) =>
      new Track(items, (arrow) => slices.end[arrows.source[arrow]], (arrow) => slices.start[arrows.target[arrow]]),
  ),
}));
