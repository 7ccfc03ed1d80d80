// The canvas: a row for each pipe and a map of each buffer, on one axis of time.

const GUTTER = 92, AXIS = 24, PIPE_HEIGHT = 30, THIN_PIPE_HEIGHT = 5, HEADING = 26;
const PIXELS_PER_ARROW = 10, NARROWEST_VIEW = 20;
const FONT = "11px system-ui, sans-serif";
const PIPE_HUES = { S: 265, V: 212, M: 340, MTE1: 175, MTE2: 135, MTE3: 32, FIX: 55 };

const whole = (number) => Math.round(number).toLocaleString("en-US");
const bytes = (count) => (count < 1024 ? `${count} B` : `${+(count / 1024).toFixed(1)} KiB`);
const hash = (text) => [...text].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 9973, 7);
const stepColours = data.steps.map(({ pipe, name }) => {
  const shade = hash(name);
  return `hsl(${PIPE_HUES[data.pipes[pipe]] + (shade % 5) * 6 - 12} 62% ${62 + (shade % 4) * 5}%)`;
});
const tileNames = new Set(data.placements.map((placement) => placement.name));
const tileColours = new Map([...tileNames].map((name, at) => [name, `hsl(${200 + at * 137.5} 45% 74%)`]));

class Chart {
  constructor(canvas, onView) {
    this.canvas = canvas;
    this.pen = canvas.getContext("2d");
    this.onView = onView;
    this.length = Math.max(data.cycles, NARROWEST_VIEW);
    this.from = 0;
    this.to = this.length;
    this.withArrows = true;
    this.outlined = null;
  }

  // Lay out one group with its buffers, or several in thin rows.
  show(shown) {
    this.group = shown.length === 1 ? shown[0] : null;
    this.rows = [];
    this.labels = [];
    this.rules = [];
    this.headings = [];
    let y = AXIS;
    for (const group of shown) {
      for (const core of group.cores) y = this.layPipes(core, y);
      if (!this.group && isMixed) y += 6;
    }
    for (const core of this.group?.cores ?? []) {
      const buffers = Map.groupBy(core.tiles, (tile) => tile.placement.buffer);
      const height = isMixed ? (buffers.size === 1 ? 100 : 44) : buffers.size === 1 ? 190 : 70;
      for (const [name, tiles] of buffers) y = this.layBuffer(core, name, tiles, y, height);
    }
    this.height = y + 8;
    this.draw();
  }

  layPipes(core, y) {
    const role = ROLES[core.number % data.groupSize], number = Math.floor(core.number / data.groupSize);
    if (!this.group) this.labels.push([isMixed ? `${number}: ${role}` : coreName(core.number), y + 8]);
    else if (isMixed) this.labels.push([role, (y += 14) - 4, "bold"]);
    this.rules.push(y - (this.group && isMixed ? 13 : 0));
    const height = !this.group ? THIN_PIPE_HEIGHT : isMixed ? PIPE_HEIGHT - 4 : PIPE_HEIGHT;
    const pad = this.group ? 5 : 0.5, top = y;
    for (const { pipe, track } of core.pipes) {
      if (this.group) this.labels.push([data.pipes[pipe], y + height / 2]);
      this.rows.push({ core: core.number, pipe, track, y: y + pad, height: height - 2 * pad });
      y += height;
    }
    return Math.max(y + 3, top + 16);
  }

  layBuffer(core, name, tiles, y, height) {
    const top = tiles.reduce((most, tile) => Math.max(most, tile.placement.stop), 0), scale = height / top;
    const title = `${name} buffer${isMixed ? ` of ${ROLES[core.number % data.groupSize]}` : ""}`;
    this.headings.push([`${title}: tiles reach ${bytes(top)} of ${bytes(data.buffers[name])}`, y + HEADING / 2]);
    y += HEADING;
    this.rules.push(y, y + height);
    for (const part of [0, 0.5, 1]) this.labels.push([bytes(top * part), y + 5 + (height - 10) * part]);
    for (const { placement, track } of tiles) {
      const colour = tileColours.get(placement.name);
      const size = Math.max((placement.stop - placement.start) * scale - 1, 2);
      this.rows.push({ placement, colour, track, y: y + placement.start * scale, height: size });
    }
    return y + height;
  }

  // Fade every slice that is not wanted. With null, fade none.
  emphasise(wanted) {
    for (const row of this.rows) {
      row.emphasised = wanted && !row.placement ? sliceTrack(row.track.items.filter(wanted)) : null;
    }
    this.draw();
  }

  get scale() {
    return Math.max(this.canvas.clientWidth - GUTTER, 1) / (this.to - this.from);
  }

  timeAt(x) {
    return this.from + (x - GUTTER) / this.scale;
  }

  view(from, span) {
    span = Math.min(Math.max(span, NARROWEST_VIEW), this.length);
    this.from = Math.min(Math.max(from, 0), this.length - span);
    this.to = this.from + span;
    this.draw();
  }

  zoom(factor, time = (this.from + this.to) / 2) {
    const span = this.to - this.from, next = Math.max(span * factor, NARROWEST_VIEW);
    this.view(time - ((time - this.from) * next) / span, next);
  }

  pan(cycles) {
    this.view(this.from + cycles, this.to - this.from);
  }

  // The slice or the tile's life under a point.
  find(x, y) {
    for (const row of x < GUTTER ? [] : this.rows.toReversed()) {
      const item = y >= row.y && y <= row.y + row.height ? row.track.at(this.timeAt(x), 2 / this.scale) : undefined;
      if (item !== undefined) return { row, item };
    }
    return null;
  }

  draw() {
    this.pending ??= requestAnimationFrame(() => {
      this.pending = null;
      this.paint();
    });
  }

  paint() {
    const { canvas, pen, from, scale } = this, style = getComputedStyle(canvas);
    canvas.style.height = `${this.height}px`;
    this.width = canvas.clientWidth;
    canvas.width = this.width * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = FONT;
    pen.textBaseline = "middle";
    this.colour = (name) => style.getPropertyValue(name);
    this.x = (time) => GUTTER + (time - from) * scale;
    this.paintFrame();
    pen.beginPath();
    pen.rect(GUTTER, AXIS, this.width, this.height);
    pen.clip();
    const crowded = this.group && this.withArrows && this.paintArrows();
    for (const row of this.rows) {
      this.paintTrack(row, row.track, row.emphasised ? 0.18 : 1);
      if (row.emphasised) this.paintTrack(row, row.emphasised, 1);
    }
    pen.globalAlpha = 1;
    pen.strokeStyle = pen.fillStyle = this.colour("--ink");
    if (this.outlined) this.paintOutline(this.outlined);
    this.onView(crowded);
  }

  // Arrows go under the boxes, and a rank is left out whole if it would crowd the view. Returns whether one was.
  paintArrows() {
    let room = (this.width - GUTTER) / PIXELS_PER_ARROW;
    for (const track of this.group.arrows) {
      const [first, stop] = track.between(this.from, this.to);
      room -= stop - first;
      if (room < 0) return true;
      for (let at = first; at < stop; at++) this.paintArrow(track.items[at]);
    }
    return false;
  }

  paintFrame() {
    const { pen } = this, rough = 110 / this.scale, power = 10 ** Math.floor(Math.log10(rough));
    const tick = Math.max(power * [1, 2, 5, 10].find((times) => power * times >= rough), 1);
    const ticks = [];
    for (let time = Math.ceil(this.from / tick) * tick; time <= this.to; time += tick) ticks.push(time);
    pen.fillStyle = this.colour("--rule");
    for (const time of ticks) pen.fillRect(Math.round(this.x(time)), 6, 1, this.height - 14);
    for (const y of this.rules) pen.fillRect(GUTTER, y - 1, this.width, 1);
    pen.fillStyle = this.colour("--faint");
    for (const time of ticks) pen.fillText(whole(Math.abs(time)), this.x(time) + 4, AXIS / 2);
    pen.textAlign = "right";
    for (const [text, y, weight] of [["cycles", AXIS / 2], ...this.labels]) {
      pen.font = `${weight ?? ""} ${FONT}`;
      pen.fillStyle = this.colour(weight ? "--ink" : "--faint");
      pen.fillText(text, GUTTER - 10, y);
    }
    pen.font = FONT;
    pen.textAlign = "left";
    for (const [text, y] of this.headings) {
      pen.clearRect(GUTTER, y - 8, pen.measureText(text).width + 8, 16);
      pen.fillStyle = this.colour("--ink");
      pen.fillText(text, GUTTER, y);
    }
  }

  // Boxes too narrow to tell apart share a column of pixels, which is as strong as they are busy.
  paintTrack(row, track, strength) {
    const { pen, scale } = this, pixel = 1 / scale;
    let [at, stop] = track.between(this.from, this.to);
    while (at < stop) {
      const item = track.items[at], left = Math.max(this.x(track.starts[at]), GUTTER - 1);
      const width = Math.min(this.x(track.ends[at]), this.width + 1) - left;
      pen.fillStyle = row.colour ?? stepColours[slices.step[item]];
      if (width < 1) {
        const column = Math.floor(left);
        let next = Math.max(above(track.starts, this.from + (column + 1 - GUTTER) * pixel), at + 1);
        if (next > at + 1 && track.ends[next - 1] - track.starts[next - 1] >= pixel) next--;
        pen.globalAlpha = strength * Math.min(0.3 + (track.totals[next] - track.totals[at]) * scale, 1);
        pen.fillRect(column, row.y, 1, row.height);
        at = next;
        continue;
      }
      pen.globalAlpha = strength;
      pen.fillRect(left, row.y, width > 4 ? width - 1 : width, row.height);
      const name = row.placement?.name ?? stepOf(item).name;
      if (row.height >= 11 && width > 14 && pen.measureText(name).width + 6 < width) {
        pen.fillStyle = "#10151d";
        pen.fillText(name, left + 3, row.y + row.height / 2 + 0.5);
      }
      at++;
    }
  }

  paintOutline({ row, item }) {
    const at = row.track.items.indexOf(item), left = Math.max(this.x(row.track.starts[at]), 0);
    const right = Math.min(this.x(row.track.ends[at]), this.width + 2);
    if (right >= left) this.pen.strokeRect(left - 0.5, row.y - 0.5, Math.max(right - left, 2), row.height + 1);
  }

  paintArrow(arrow) {
    const { pen } = this, source = arrows.source[arrow], target = arrows.target[arrow];
    const rowOf = (slice) => this.rows.find((row) => row.core === slices.core[slice] && row.pipe === stepOf(slice).pipe);
    const setter = rowOf(source), waiter = rowOf(target);
    const down = setter.y < waiter.y;
    const x0 = this.x(slices.end[source]), y0 = setter.y + (down ? setter.height : 0);
    const x1 = this.x(slices.start[target]), y1 = waiter.y + (down ? 0 : waiter.height);
    const angle = Math.atan2(y1 - y0, x1 - x0);
    // A wait that held nothing back is faint.
    pen.globalAlpha = heldBack(arrow) ? 0.85 : 0.25;
    pen.strokeStyle = pen.fillStyle = this.colour(joinsCores(arrow) ? "--between" : "--ink");
    pen.beginPath();
    pen.moveTo(x0, y0);
    pen.lineTo(x1, y1);
    pen.stroke();
    pen.beginPath();
    pen.moveTo(x1, y1);
    for (const turn of [-0.45, 0.45]) pen.lineTo(x1 - 7 * Math.cos(angle + turn), y1 - 7 * Math.sin(angle + turn));
    pen.fill();
  }
}
