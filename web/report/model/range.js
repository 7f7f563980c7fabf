// Stretches of time, and the range that is selected in each.
import { seconds } from "../../common/format.js";
import { get } from "../address.js";

/** @import { Table } from "./table.js" */

/** @typedef {[from: number, to: number]} Range */

/** The time of some Tables. The address holds its range as `from` and `to`, in seconds from its start. */
export class Period {
  /** @type {Table[]} */
  tables = [];

  /**
   * @param {number} from
   * @param {number} to
   * @param {number} number from 1
   */
  constructor(from, to, number) {
    this.from = from;
    this.to = to;
    this.keys = ["from", "to"].map((key) => (number > 1 ? key + number : key));
  }

  get length() {
    return this.to - this.from;
  }

  /**
   * Why these seconds are no range of this period; empty if they are one.
   * @param {number[]} ends
   */
  refusal([from, to]) {
    // The period's end is shown rounded, and may be typed so.
    const slack = Math.min(this.length / 1000, 5e5);
    if (Number.isNaN(from + to)) return "A range needs two numbers.";
    if (from < 0 || 1e9 * from >= this.length || 1e9 * to > this.length + slack) {
      return `${from} to ${to} s is outside the run, which lasts ${seconds(this.length)}.`;
    }
    return from < to ? "" : `${from} to ${to} s does not end after it starts.`;
  }

  /** The seconds that the address asks for. */
  get wanted() {
    return [Number(get(this.keys[0]) ?? 0), Number(get(this.keys[1]) ?? this.length / 1e9)];
  }

  /** @returns {Range | undefined} */
  get range() {
    const { wanted } = this;
    if (this.refusal(wanted)) return undefined;
    const [from, to] = wanted.map((end) => Math.min(this.from + Math.round(1e9 * end), this.to));
    return from > this.from || to < this.to ? [from, to] : undefined;
  }

  /**
   * The changes to the address that select the part of `range` that lies in the period.
   * @param {number[]} [range] the whole period by default
   */
  selecting(range) {
    const ends = range?.map((end) => Math.min(Math.max(Math.round(end - this.from), 0), this.length));
    const isPart = ends && ends[0] < ends[1] && ends[1] - ends[0] < this.length;
    return Object.fromEntries(this.keys.map((key, i) => [key, isPart ? String(ends[i] / 1e9) : undefined]));
  }

  /**
   * Which of so many equal steps `time` is in.
   * @param {number} time
   * @param {number} steps
   */
  stepOf(time, steps) {
    return Math.min(Math.floor(((time - this.from) / this.length) * steps), steps - 1);
  }
}

/**
 * When the rows begin and end.
 * @param {Table} table
 */
function timeSpan(table) {
  const time = table.values("time");
  const dur = table.durations;
  let [from, to] = [Infinity, -Infinity];
  for (let row = 0; row < table.size; row++) {
    const end = time[row] + (dur?.[row] || 0);
    if (!Number.isFinite(end)) continue;
    if (time[row] < from) from = time[row];
    if (end > to) to = end;
  }
  return { table, from, to };
}

/**
 * Gives each Table its period. Those from one stretch of time share one; those of different
 * recordings don't.
 * @param {Table[]} tables
 */
export function assignPeriods(tables) {
  const spans = tables.filter((table) => table.about.is_timed).map(timeSpan);
  /** @type {Period[]} */
  const periods = [];
  for (const { table, from, to } of spans
    .filter(({ from, to }) => to > from)
    .sort((a, b) => a.from - b.from)) {
    let period = periods.at(-1);
    if (!period || from - period.to > Math.max(period.length, to - from)) {
      period = new Period(from, to, periods.length + 1);
      periods.push(period);
    }
    period.to = Math.max(period.to, to);
    period.tables.push(table);
    table.period = period;
    table.origin = period.from;
  }
  for (const table of tables) if (table.about.is_hits && periods.length === 1) table.origin = periods[0].from;
  return periods;
}
