// Lanes over one axis of time, with the hits marked. Selecting a range filters its Tables.

const MOST_HIT_BUTTONS = 40;
const MOST_HIT_MARKS = 500;

// Tables from one stretch of time share a timeline; those of different recordings don't.
function timelinesOf(tables, hits) {
  const timed = tables.filter((table) => table.is_timed).map((table) => ({ table, ...timeSpan(table) }));
  const periods = [];
  for (const { table, from, to } of timed
    .filter(({ from, to }) => to > from)
    .sort((a, b) => a.from - b.from)) {
    const last = periods.at(-1);
    if (last && from - last.to <= Math.max(last.to - last.from, to - from)) {
      last.to = Math.max(last.to, to);
      last.tables.push(table);
    } else {
      periods.push({ from, to, tables: [table] });
    }
  }
  for (const { from, tables } of periods) for (const table of tables) table.origin = from;
  if (hits && periods.length === 1) hits.origin = periods[0].from;
  return periods.map((period) => new Timeline(period, hits)).filter((timeline) => timeline.lanes.length);
}

// Steps, in a box of one unit a step and 100 high. Filled, each run goes down to `floor`.
function stepPath(values, y, floor) {
  let path = "";
  values.forEach((value, step) => {
    if (!Number.isFinite(value)) return;
    const starts = !Number.isFinite(values[step - 1]);
    path += `${starts ? `M${step} ${floor ?? y(value)}` : ""}V${y(value)}H${step + 1}`;
    if (floor !== undefined && !Number.isFinite(values[step + 1])) path += `V${floor}`;
  });
  return path;
}

class Timeline {
  range = null;
  anchor = null;
  onselect = () => {};

  constructor({ from, to, tables }, hits) {
    Object.assign(this, { from, to, tables });
    const rows = Math.max(...tables.map((table) => (table.counters ? 0 : table.size)));
    this.lanes = tables.flatMap((table) => lanesOf(table, this, rows));
    this.hits = hits ? this.#hitsWithin(hits) : [];
    this.selection = h("div.selection", { hidden: "" });
    this.cursor = h("div.cursor", { hidden: "" });
    this.overlay = h(
      "div.overlay",
      this.#pointing(),
      this.hits.map((hit) => this.#mark(hit)),
      this.selection,
      this.cursor,
    );
    this.inputs = ["From", "To"].map((label) => {
      const limits = { min: 0, step: "any", "aria-label": `${label}, in seconds` };
      return h("input", { type: "number", ...limits, onchange: () => this.#selectTyped() });
    });
    this.clear = h("button", { onclick: () => this.select(null) }, "Whole run");
    const controls = [
      this.clear,
      h("span.matched", {}, "Drag to select"),
      this.inputs[0],
      "to",
      this.inputs[1],
      "s",
    ];
    const lanes = h(
      "div.lanes",
      {},
      this.lanes.map((lane) => this.#lane(lane)),
      this.#axis(),
      this.overlay,
    );
    this.element = card("timeline", "Timeline", controls, lanes, this.#hitButtons());
    this.#showRange(null);
    this.#read(null);
  }

  #place(time) {
    return `${(100 * (time - this.from)) / (this.to - this.from)}%`;
  }

  #between(from, to) {
    return `left: ${this.#place(from)}; width: ${this.#place(this.from + to - from)}`;
  }

  #hitsWithin(table) {
    const column = (name) => table.columns.get(name)?.values;
    const [time, since, number] = ["time", "since", "number"].map(column);
    return Array.from(table.allRows, (row) => ({
      number: number?.[row] ?? row + 1,
      since: Math.max(since?.[row] || time[row], this.from),
      time: Math.min(time[row], this.to),
      isWithin: time[row] >= this.from && (since?.[row] || time[row]) <= this.to,
    }))
      .filter((hit) => hit.isWithin)
      .slice(0, MOST_HIT_MARKS);
  }

  #mark({ number, since, time }) {
    const label = this.hits.length <= MOST_HIT_BUTTONS && h("span", {}, String(number));
    return h("div.hit", { style: this.#between(since, time) }, label);
  }

  #hitButtons() {
    const buttons = this.hits.slice(0, MOST_HIT_BUTTONS).map(({ number, since, time }) => {
      const onclick = () => {
        this.select([since, time > since ? time : this.to]);
        dispatchEvent(new Event("hitchosen"));
      };
      return h("button", { onclick }, `Hit ${number} at ${seconds(time - this.from)}`);
    });
    return buttons.length > 0 && h("div.hits", {}, buttons);
  }

  #lane(lane) {
    const values = lane.series.flatMap((series) => [...series.values]).filter(Number.isFinite);
    const [least, most] = [Math.min(0, ...values), Math.max(0, ...values)];
    const y = (value) => (100 - (92 * (value - least)) / (most - least || 1)).toFixed(1);
    const paths = lane.series.map((series, index) => [
      lane.series.length === 1 && svg("path", { class: "area", d: stepPath(series.values, y, y(0)) }),
      svg("path", { class: `line series-${index}`, d: stepPath(series.values, y) }),
    ]);
    lane.peak = `peak ${lane.describe(most)}`;
    lane.readout = h("span");
    const box = { viewBox: `0 0 ${lane.series[0].values.length} 100`, preserveAspectRatio: "none" };
    const plot = svg("svg", { ...box, role: "img", "aria-label": `${lane.title}, ${lane.peak}` }, paths);
    const keys = lane.legend && [
      lane.series.map(({ name }, index) => h(`span.key.series-${index}`, {}, name)),
      lane.legend.others > 0 && h("span", {}, `and ${lane.legend.others} more, not drawn`),
    ];
    const label = h("div.label", {}, h("b", { title: lane.title }, lane.title), lane.readout);
    return [h("div.lane", {}, label, plot), keys && h("div.status.legend", {}, keys)];
  }

  #axis() {
    const length = this.to - this.from;
    const power = 10 ** Math.floor(Math.log10(length / 8));
    const step = [1, 2, 5, 10].map((factor) => factor * power).find((step) => length / step <= 10);
    const decimals = Math.max(9 - Math.floor(Math.log10(step)), 0);
    const ticks = Array.from({ length: Math.floor((0.97 * length) / step) + 1 }, (_, index) => index * step);
    return h(
      "div.axis",
      {},
      ticks.map((tick) =>
        h("span", { style: `left: ${this.#place(this.from + tick)}` }, seconds(tick, decimals)),
      ),
    );
  }

  #pointing() {
    const timeAt = (event) => {
      const { left, width } = this.overlay.getBoundingClientRect();
      return this.from + (this.to - this.from) * Math.min(Math.max((event.clientX - left) / width, 0), 1);
    };
    const dragged = (event) => {
      const ends = [this.anchor.time, timeAt(event)].sort((a, b) => a - b);
      return Math.abs(event.clientX - this.anchor.x) > 3 && ends[1] > ends[0] ? ends : null;
    };
    return {
      tabindex: 0,
      role: "application",
      "aria-label": "Time range. Plus and minus narrow and widen it, arrows move it, Escape clears it.",
      onkeydown: (event) => this.#press(event),
      onpointerdown: (event) => {
        this.overlay.setPointerCapture(event.pointerId);
        this.anchor = { x: event.clientX, time: timeAt(event) };
      },
      onpointermove: (event) => {
        this.#read(timeAt(event));
        if (this.anchor) this.#showRange(dragged(event));
      },
      onpointerup: (event) => {
        if (this.anchor) this.select(dragged(event));
        this.anchor = null;
      },
      onpointerleave: () => this.#read(null),
    };
  }

  #press(event) {
    const [from, to] = this.range ?? [this.from, this.to];
    const width = to - from;
    const shift = (by) =>
      [from, to].map((end) => end + Math.min(Math.max(by, this.from - from), this.to - to));
    const narrower = [from + width / 4, to - width / 4];
    const wider = [from - width / 2, to + width / 2];
    const ranges = {
      ArrowLeft: shift(-width / 2),
      ArrowRight: shift(width / 2),
      "+": narrower,
      "=": narrower,
      "-": wider,
      Escape: null,
    };
    if (!(event.key in ranges) || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    this.select(ranges[event.key]);
  }

  // Shows each lane's values at `time`, or without one, its peak.
  #read(time) {
    this.cursor.hidden = time === null;
    this.cursor.style.left = this.#place(time);
    for (const { series, readout, peak, describe } of this.lanes) {
      const at = ({ values }) => values[stepOf(time, this, values.length)];
      const highest =
        time === null
          ? undefined
          : series.filter((one) => Number.isFinite(at(one))).sort((a, b) => at(b) - at(a))[0];
      readout.textContent =
        time === null ? peak : highest ? `${describe(at(highest))} ${highest.name}` : NOTHING;
    }
  }

  #showRange(range) {
    const [from, to] = range ?? [this.from, this.to];
    this.selection.hidden = this.clear.hidden = !range;
    this.selection.style.cssText = this.#between(from, to);
    const decimals = Math.min(Math.max(12 - Math.floor(Math.log10(to - from)), 3), 9);
    [from, to].forEach((time, i) => (this.inputs[i].value = ((time - this.from) / 1e9).toFixed(decimals)));
  }

  #selectTyped() {
    const [from, to] = this.inputs.map((input) => this.from + Math.round(1e9 * input.valueAsNumber));
    this.select([from, to > from ? to : this.to]);
  }

  // An event is in a range that it touches. An interval of counters is in the one with its middle.
  select(wanted) {
    const [from, to] = wanted ? [Math.max(wanted[0], this.from), Math.min(wanted[1], this.to)] : [];
    this.range = to > from && (from > this.from || to < this.to) ? [from, to] : null;
    this.#showRange(this.range);
    for (const table of this.tables) {
      const time = table.values("time");
      const dur = table.durations;
      const [early, late] = table.counters || table.is_aggregation ? [0.5, 0.5] : [0, 1];
      const isInside = (row) =>
        time[row] + early * (dur?.[row] || 0) <= to && time[row] + late * (dur?.[row] || 0) >= from;
      table.select(this.range ? keepRows(table.allRows, isInside) : table.allRows);
    }
    this.onselect();
  }
}
