// The text of the page, and its controls. Strings from the data only ever become text nodes.

const byId = (id) => document.getElementById(id);
const percent = (share) => `${(share * 100).toFixed(1)}%`;
const BASES = {
  measured: "Measured on a device",
  fitted: "Fitted to published figures",
  quoted: "Quoted from the vendor's model",
  assumed: "Assumed",
};

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function shareCell(share) {
  const cell = element("td", "share", percent(share));
  cell.style.setProperty("--share", percent(share));
  return cell;
}

// A source line, and the calls through which it was inlined.
function sourceLines(location, deepest = Infinity) {
  return (data.locations[location] ?? []).slice(0, deepest).map(([place, text], depth) =>
    element("div", depth ? "faint" : "", element("span", "faint", `${depth ? "from " : ""}${place} `), element("code", "", text)),
  );
}

function describe({ row, item }) {
  const heading = (name, rest) => element("div", "", element("b", "", name), rest);
  const faint = (text) => element("div", "faint", text);
  const extent = (start, end) => `cycles ${whole(start)} to ${whole(end)} (${whole(end - start)})`;
  if (row.placement) {
    const { name, type, buffer, start, stop } = row.placement, first = lives.first[item], last = lives.last[item];
    return [
      heading(name, ` ${type}, bytes ${whole(start)} to ${whole(stop)} of ${buffer}`),
      faint(`Live for ${extent(slices.start[first], slices.end[last])}, from the first of these lines to the second`),
      ...[first, last].flatMap((slice) => sourceLines(stepOf(slice).location, 1)),
    ];
  }
  const step = stepOf(item), place = ` on ${data.pipes[step.pipe]} of ${coreName(slices.core[item])}, `;
  const waits = [];
  for (let arrow = -1; (arrow = arrows.target.indexOf(item, arrow + 1)) >= 0; ) {
    const setter = stepOf(arrows.source[arrow]);
    const where = data.pipes[setter.pipe] + (joinsCores(arrow) ? ` of ${coreName(slices.core[arrows.source[arrow]])}` : "");
    waits.push(`Waits for flag ${arrows.flag[arrow]}, set after ${setter.name} on ${where}`);
  }
  return [
    heading(step.name, place + extent(slices.start[item], slices.end[item]) + (slices.critical[item] ? ", critical" : "")),
    ...sourceLines(step.location),
    ...[...step.operands, ...waits, `Cost ${step.cost}`].map(faint),
  ];
}

function fillText() {
  byId("title").textContent = document.title = data.title;
  byId("note").textContent = data.note;
  const figures = {
    Cycles: whole(data.cycles),
    [`Time, plus ${whole(data.launch)} µs to launch`]: `${(data.cycles / data.clock).toFixed(2)} µs`,
    Bottleneck: data.bottleneck,
    Instructions: whole(data.instructions),
    "Rests on unmeasured costs": percent(data.unmeasured),
  };
  for (const [name, value] of Object.entries(figures)) {
    byId("figures").append(element("div", "", element("dt", "", name), element("dd", "", value)));
  }
  for (const [pipe, ...shares] of data.shares) {
    byId("pipes").append(element("tr", "", element("td", "", pipe), ...shares.map(shareCell)));
  }
  for (const [basis, share] of Object.entries(data.bases)) {
    byId("bases").append(element("tr", "", element("td", "", BASES[basis]), shareCell(share)));
  }
  for (const [location, cycles, share, work] of data.lines) {
    const cells = [shareCell(share), element("td", "number", whole(cycles)), element("td", "work", work)];
    addChoice("lines", [...cells, element("td", "", ...sourceLines(location))], (step) => step.location === location);
  }
  fillTotals("instructions", data.byInstruction, (step, name) => step.name === name);
  fillTotals("functions", data.byFunction, (step, name) => data.functions[step.location]?.includes(name));
  byId("unit").textContent = isMixed ? "Group" : "Core";
  byId("between").hidden = !isMixed;
}

function fillTotals(table, totals, belongs) {
  for (const [name, runs, work, , share] of totals) {
    const numbers = [runs ? whole(runs) : "", whole(work)].map((text) => element("td", "number", text));
    addChoice(table, [element("td", "name", name), ...numbers, shareCell(share)], (step) => belongs(step, name));
  }
}

// A row that, when clicked, fades every box whose step is not its own.
function addChoice(table, cells, owns) {
  const row = element("tr", "", ...cells);
  row.tabIndex = 0;
  row.onclick = () => choose(row, owns);
  row.onkeydown = (event) => event.key === "Enter" && row.click();
  byId(table).append(row);
}

const canvas = byId("chart"), tooltip = byId("tooltip");
const chart = new Chart(canvas, (crowded) => {
  byId("range").value = `${crowded ? "Zoom in to see all the events. " : ""}Cycles ${whole(chart.from)} to ${whole(chart.to)}`;
});
let choice = null;

function emphasise() {
  const critical = byId("critical").checked;
  const wanted = (slice) => (!critical || slices.critical[slice]) && (!choice || choice.owns(stepOf(slice)));
  chart.emphasise(critical || choice ? wanted : null);
}

function choose(row, owns) {
  choice?.row.classList.remove("chosen");
  choice = choice?.row === row ? null : { row, owns };
  choice?.row.classList.add("chosen");
  emphasise();
  canvas.scrollIntoView({ block: "nearest" });
}

function pin(found) {
  chart.outlined = found;
  byId("details").hidden = !found;
  byId("details").replaceChildren(...(found ? describe(found) : []));
  chart.draw();
}

function showCore() {
  const chosen = groups[byId("core").selectedIndex];
  chart.show(chosen ? [chosen] : groups);
  pin(null);
  emphasise();
}

function hover(event) {
  const found = chart.find(event.offsetX, event.offsetY);
  tooltip.hidden = !found;
  if (!found) return;
  tooltip.replaceChildren(...describe(found));
  tooltip.style.left = tooltip.style.top = 0;
  const below = event.clientY + 16 + tooltip.offsetHeight < innerHeight;
  tooltip.style.top = `${below ? event.clientY + 16 : Math.max(event.clientY - 12 - tooltip.offsetHeight, 0)}px`;
  tooltip.style.left = `${Math.max(Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 20), 0)}px`;
}

function connectPointer() {
  let drag = null;
  canvas.onpointerdown = (event) => {
    drag = { x: event.clientX, from: chart.from, moved: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!drag) return hover(event);
    drag.moved ||= Math.abs(event.clientX - drag.x) > 3;
    tooltip.hidden = true;
    if (drag.moved) chart.view(drag.from - (event.clientX - drag.x) / chart.scale, chart.to - chart.from);
  };
  canvas.onpointerup = (event) => drag && !drag.moved && pin(chart.find(event.offsetX, event.offsetY));
  canvas.onlostpointercapture = () => (drag = null);
  canvas.onpointerleave = () => (tooltip.hidden = true);
  canvas.onwheel = (event) => {
    if (event.offsetX < GUTTER) return;
    event.preventDefault();
    tooltip.hidden = true;
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) chart.pan(event.deltaX / chart.scale);
    else chart.zoom(Math.exp(event.deltaY * (event.deltaMode ? 0.1 : 0.003)), chart.timeAt(event.offsetX));
  };
}

function connectControls() {
  const zoomIn = () => chart.zoom(0.5), zoomOut = () => chart.zoom(2), fit = () => chart.view(0, Infinity);
  const slide = (direction) => () => chart.pan((direction * (chart.to - chart.from)) / 5);
  const keys = { "+": zoomIn, "=": zoomIn, "-": zoomOut, 0: fit, ArrowLeft: slide(-1), ArrowRight: slide(1) };
  canvas.onkeydown = (event) => event.ctrlKey || event.metaKey || event.altKey || keys[event.key]?.();
  byId("zoom-in").onclick = zoomIn;
  byId("zoom-out").onclick = zoomOut;
  byId("fit").onclick = fit;
  byId("core").onchange = showCore;
  byId("critical").onchange = emphasise;
  byId("arrows").onchange = () => {
    chart.withArrows = byId("arrows").checked;
    chart.draw();
  };
  const slowest = groups.reduce((best, group) => (group.end > best.end ? group : best), groups[0]);
  for (const group of groups) byId("core").add(new Option(group.number, group.number, false, group === slowest));
  if (groups.length > 1) byId("core").add(new Option("all"));
  addEventListener("resize", () => chart.draw());
  matchMedia("(prefers-color-scheme: dark)").onchange = () => chart.draw();
}

fillText();
connectPointer();
connectControls();
showCore();
