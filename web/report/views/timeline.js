// Lanes over one axis of time, with the hits marked. The page's range is selected here.
import { fill, h } from "../../common/dom.js";
import { seconds } from "../../common/format.js";
import { get, set, watch } from "../address.js";
import { lanesOf } from "../model/lanes.js";
import { filtered } from "../model/selection.js";
import { card } from "../widgets/controls.js";
import { drawLane } from "../widgets/lane.js";

/** @import { Period } from "../model/range.js" */
/** @import { Table } from "../model/table.js" */

/** @typedef {{ number: number, since: number, time: number }} Hit */

const MOST_HIT_BUTTONS = 40;
const MOST_HIT_MARKS = 500;
const LEAST_DRAG_PIXELS = 4;

/**
 * @param {Table} table
 * @param {Period} period
 * @returns {Hit[]}
 */
function hitsWithin(table, { from, to }) {
  const [since, number] = ["since", "number"].map((name) => table.columns.get(name)?.values);
  return Array.from(table.allRows, (row) => {
    const time = table.values("time")[row];
    return { number: number?.[row] ?? row + 1, since: since?.[row] || time, time };
  })
    .filter((hit) => hit.time >= from && hit.since <= to)
    .slice(0, MOST_HIT_MARKS)
    .map((hit) => ({ ...hit, since: Math.max(hit.since, from), time: Math.min(hit.time, to) }));
}

/**
 * The ends of a range in seconds from its period's start, with the digits that its length needs.
 * @param {Period} period
 * @param {number[]} range
 */
export function rangeTexts(period, [from, to]) {
  const decimals = Math.min(Math.max(12 - Math.floor(Math.log10(to - from)), 3), 9);
  return [from, to].map((time) => ((time - period.from) / 1e9).toFixed(decimals));
}

export class Timeline {
  /** @type {{ x: number, time: number } | undefined} Where a drag began. */
  #anchor;
  /** @type {ReturnType<typeof drawLane>[]} */
  lanes = [];

  /**
   * @param {Period} period
   * @param {Table} [hitsTable]
   */
  constructor(period, hitsTable) {
    this.period = period;
    const hits = hitsTable ? hitsWithin(hitsTable, period) : [];
    const marks = hits.map(({ number, since, time }) =>
      h(
        "div.hit",
        { style: this.#between(since, time) },
        hits.length <= MOST_HIT_BUTTONS && h("span", {}, String(number)),
      ),
    );
    this.selection = h("div.selection", { hidden: "" });
    this.cursor = h("div.cursor", { hidden: "" });
    this.overlay = h("div.overlay", this.#pointing(), marks, this.selection, this.cursor);
    this.inputs = ["From", "To"].map((label) =>
      h("input", {
        type: "number",
        step: "any",
        "aria-label": `${label}, in seconds`,
        onchange: () => this.#selectTyped(),
      }),
    );
    this.clear = h("button", { onclick: () => this.#select() }, "Whole run");
    this.refusal = h("p.refusal", { role: "alert", hidden: "" });
    const controls = [
      this.clear,
      h("span.matched", {}, "Drag to select"),
      this.inputs[0],
      "to",
      this.inputs[1],
      "s",
    ];
    const plots = h("div");
    const lanes = h("div.lanes", {}, plots, this.#axis(), this.overlay);
    this.element = card("timeline", "Timeline", controls, this.refusal, lanes, this.#hitButtons(hits));
    watch(
      () => period.tables.map(filtered),
      () => {
        this.lanes = period.tables.flatMap((table) => lanesOf(filtered(table), period)).map(drawLane);
        fill(
          plots,
          this.lanes.map(({ element }) => element),
        );
        this.element.hidden =
          this.lanes.length === 0 && period.tables.every((table) => filtered(table).isWhole);
      },
    );
    watch(
      () => period.keys.map(get),
      () => {
        this.#showRange(period.range);
        this.#refuse(period.refusal(period.wanted));
      },
    );
  }

  /** @param {number[]} [range] */
  #select(range) {
    set(this.period.selecting(range));
    this.#showRange(this.period.range);
    this.#refuse("");
  }

  /** @param {string} reason empty to take it back */
  #refuse(reason) {
    this.refusal.hidden = !reason;
    this.refusal.textContent = reason && `${reason} It was not selected.`;
  }

  #selectTyped() {
    const ends = this.inputs.map((input) => input.valueAsNumber);
    const reason = this.period.refusal(ends);
    if (reason) this.#refuse(reason);
    else this.#select(ends.map((end) => this.period.from + 1e9 * end));
  }

  /** @param {number} length */
  #percent(length) {
    return `${(100 * length) / this.period.length}%`;
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  #between(from, to) {
    return `left: ${this.#percent(from - this.period.from)}; width: ${this.#percent(to - from)}`;
  }

  /** @param {Hit[]} hits */
  #hitButtons(hits) {
    const { period } = this;
    const buttons = hits.slice(0, MOST_HIT_BUTTONS).map(({ number, since, time }) => {
      const onclick = () =>
        set({ ...period.selecting([since, time > since ? time : period.to]), against: "1" });
      return h("button", { onclick }, `Hit ${number} at ${seconds(time - period.from)}`);
    });
    return buttons.length > 0 && h("div.hits", {}, buttons);
  }

  #axis() {
    const { length } = this.period;
    const power = 10 ** Math.floor(Math.log10(length / 8));
    const step = [1, 2, 5].map((factor) => factor * power).find((step) => length / step <= 10) ?? 10 * power;
    const decimals = Math.max(9 - Math.floor(Math.log10(step)), 0);
    const ticks = Array.from({ length: Math.floor((0.95 * length) / step) + 1 }, (_, index) => index * step);
    return h(
      "div.axis",
      {},
      ticks.map((tick) => h("span", { style: `left: ${this.#percent(tick)}` }, seconds(tick, decimals))),
    );
  }

  /** @param {PointerEvent} event */
  #timeAt({ clientX }) {
    const { left, width } = this.overlay.getBoundingClientRect();
    return this.period.from + this.period.length * Math.min(Math.max((clientX - left) / width, 0), 1);
  }

  /** @param {PointerEvent} event */
  #dragged(event) {
    if (!this.#anchor || Math.abs(event.clientX - this.#anchor.x) < LEAST_DRAG_PIXELS) return undefined;
    const ends = [this.#anchor.time, this.#timeAt(event)].sort((a, b) => a - b);
    return ends[1] > ends[0] ? ends : undefined;
  }

  /** @returns {import("../../common/dom.js").Attributes} */
  #pointing() {
    return {
      tabindex: 0,
      role: "application",
      "aria-label": "Time range. Plus and minus narrow and widen it, arrows move it, Escape clears it.",
      onkeydown: (event) => this.#press(event),
      onpointerdown: (event) => {
        this.overlay.setPointerCapture(event.pointerId);
        this.#anchor = { x: event.clientX, time: this.#timeAt(event) };
      },
      onpointermove: (event) => {
        this.#read((this.#timeAt(event) - this.period.from) / this.period.length);
        if (this.#anchor) this.#showRange(this.#dragged(event));
      },
      onpointerup: (event) => {
        if (this.#anchor) this.#select(this.#dragged(event));
        this.#anchor = undefined;
      },
      onpointerleave: () => this.#read(),
    };
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const { period } = this;
    const [from, to] = period.range ?? [period.from, period.to];
    const width = to - from;
    /** @param {number} by */
    const shift = (by) =>
      [from, to].map((end) => end + Math.min(Math.max(by, period.from - from), period.to - to));
    const narrower = [from + width / 4, to - width / 4];
    /** @type {Record<string, number[] | undefined>} */
    const ranges = {
      ArrowLeft: shift(-width / 2),
      ArrowRight: shift(width / 2),
      "+": narrower,
      "=": narrower,
      "-": [from - width / 2, to + width / 2],
      Escape: undefined,
    };
    if (!(event.key in ranges) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    this.#select(ranges[event.key]);
  }

  /** @param {number} [share] of the width, where the pointer is */
  #read(share) {
    this.cursor.hidden = share === undefined;
    this.cursor.style.left = `${100 * (share ?? 0)}%`;
    for (const lane of this.lanes) lane.read(share);
  }

  /** @param {number[]} [range] */
  #showRange(range) {
    const [from, to] = range ?? [this.period.from, this.period.to];
    this.selection.hidden = !range;
    this.clear.hidden = !range;
    this.selection.style.cssText = this.#between(from, to);
    for (const [i, text] of rangeTexts(this.period, [from, to]).entries()) this.inputs[i].value = text;
  }
}
