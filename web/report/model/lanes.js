// What a timeline plots.
import { amount, brief, percent, rate } from "../../common/format.js";
import { counterGroups } from "./counts.js";
import { sweep } from "./heap.js";
import { groupRows, sumRows } from "./rows.js";
import { STATES } from "./table.js";

/** @import { Period } from "./range.js" */
/** @import { Rows } from "./rows.js" */
/** @import { Selection } from "./selection.js" */
/** @import { Counter, Table } from "./table.js" */

/**
 * @typedef {object} Lane
 * @property {string} title
 * @property {(value: number) => string} describe
 * @property {{ name: string, values: Float64Array }[]} series a value for each equal step of time, or NaN
 * @property {number} [tid] the thread whose states it stacks, each a share of the step
 * @property {{ others: number }} [legend] with how many series or lanes are not drawn
 */

const MOST_STEPS = 600;
const MOST_SERIES = 6;
const MOST_THREADS = 64;

/**
 * Fewer steps for fewer rows, which would else draw as a comb.
 * @param {Selection} selection
 * @param {Period} period
 * @returns {Lane}
 */
function activityLane({ table, rows }, period) {
  const most = Math.max(...period.tables.map((table) => (table.about.counters ? 0 : table.size)));
  const steps = Math.min(Math.max(Math.round(most / 12), 20), MOST_STEPS / 3);
  const values = new Float64Array(steps);
  const [time, counts] = [table.values("time"), table.weights()];
  const perSecond = (1e9 * steps) / period.length;
  for (let i = 0; i < rows.length; i++) {
    const row = rows[i];
    if (!Number.isNaN(time[row])) values[period.stepOf(time[row], steps)] += counts[row] * perSecond;
  }
  return {
    title: table.about.name,
    describe: (value) => `${brief(Math.round(value))} ${table.noun}s/s`,
    series: [{ name: "", values }],
  };
}

/**
 * A lane for each thread, those that ran longest first.
 * @param {Selection} selection
 * @param {Period} period
 * @returns {Lane[]}
 */
function stateLanes({ table, rows }, period) {
  const [time, dur, { states }] = [table.values("time"), table.values("dur"), table];
  const stepTime = period.length / MOST_STEPS;
  const threads = Array.from(groupRows(rows, table.values("tid")), ([tid, rows]) => ({
    tid,
    rows,
    ran: rows.reduce((sum, row) => sum + (STATES[states[row]] === "running" ? dur[row] : 0), 0),
  })).sort((a, b) => b.ran - a.ran);
  const shown = threads.slice(0, MOST_THREADS);
  return shown.map(({ tid, rows }, index) => {
    const series = STATES.map((name) => ({ name, values: new Float64Array(MOST_STEPS) }));
    for (const row of rows) {
      const start = (time[row] - period.from) / stepTime;
      const end = Math.min(start + dur[row] / stepTime, MOST_STEPS);
      for (let step = Math.floor(start); step < end; step++) {
        series[states[row]].values[step] += Math.min(end, step + 1) - Math.max(start, step);
      }
    }
    const legend = index === shown.length - 1 ? { others: threads.length - shown.length } : undefined;
    return {
      title: table.taskName(rows[rows.length - 1]),
      describe: (share) => percent(Math.min(share, 1)),
      series,
      tid,
      legend,
    };
  });
}

/**
 * Each step gets the mean of the rows that cover its middle or have theirs in it. A row without
 * `dur` lasts until the next.
 * @param {Table} table
 * @param {Rows} rows
 * @param {Counter} counter
 * @param {Period} period
 */
function counterSeries(table, rows, counter, period) {
  const [time, values, dur] = [table.values("time"), table.values(counter.name), table.durations];
  const [sums, weights] = [new Float64Array(MOST_STEPS), new Float64Array(MOST_STEPS)];
  const stepTime = period.length / MOST_STEPS;
  const sorted = Array.from(rows).sort((a, b) => time[a] - time[b]);
  sorted.forEach((row, index) => {
    const value = counter.adds_up && dur ? (1e9 * values[row]) / dur[row] : values[row];
    const end = dur ? time[row] + dur[row] : (time[sorted[index + 1]] ?? time[row]);
    if (!Number.isFinite(value + end)) return;
    const middle = period.stepOf((time[row] + end) / 2, MOST_STEPS);
    const [first, last] = [time[row], end].map((moment) => Math.round((moment - period.from) / stepTime));
    const weight = Math.max(Math.min(end - time[row], stepTime), 1);
    for (let step = Math.min(first, middle); step < Math.max(last, middle + 1); step++) {
      sums[step] += value * weight;
      weights[step] += weight;
    }
  });
  return sums.map((sum, step) => sum / weights[step]);
}

/**
 * No lanes if nothing was counted more than once.
 * @param {Selection} selection
 * @param {Period} period
 */
function counterLanes(selection, period) {
  const { table } = selection;
  const groups = counterGroups(selection);
  if (groups.every(({ rows }) => rows.length < 2)) return [];
  const shown = groups.slice(0, MOST_SERIES);
  /** @type {Lane[]} */
  const lanes = (table.about.counters ?? []).map((counter) => ({
    title: counter.name,
    describe: (value) => (counter.adds_up ? rate : brief)(value, table.column(counter.name).unit),
    series: shown.map(({ name, rows }) => ({ name, values: counterSeries(table, rows, counter, period) })),
  }));
  const counted = lanes.filter(({ series }) => series.some(({ values }) => values.some(Number.isFinite)));
  const last = counted.at(-1);
  if (last && groups.length > 1) last.legend = { others: groups.length - shown.length };
  return counted;
}

/**
 * An aggregation's rows say how many events fell in an interval, and not when.
 * @param {Selection} selection
 * @param {Period} period
 * @returns {Lane[]}
 */
function aggregationLanes({ table, rows }, period) {
  const time = table.values("time");
  const intervals = [...groupRows(rows, time).values()];
  if (intervals.length < 2) return [];
  const values = new Float64Array(MOST_STEPS);
  for (const rows of intervals) {
    const [start, dur] = [time[rows[0]], table.values("dur")[rows[0]]];
    const [first, last] = [start, start + dur].map((moment) => period.stepOf(moment, MOST_STEPS));
    if (dur > 0) values.fill((1e9 * sumRows(rows, table.weights())) / dur, first, last + 1);
  }
  return [{ title: table.about.name, describe: rate, series: [{ name: "", values }] }];
}

/**
 * The most bytes that were live in each step.
 * @param {Selection} selection
 * @param {Period} period
 * @returns {Lane}
 */
function liveLane({ table, rows }, period) {
  const values = new Float64Array(MOST_STEPS);
  let [step, level] = [0, 0];
  sweep(table, rows, (time, bytes) => {
    for (const next = period.stepOf(time, MOST_STEPS); step < next; ) values[++step] = level;
    level = bytes;
    values[step] = Math.max(values[step], level);
  });
  return {
    title: table.about.name,
    describe: (value) => `${amount(value, "bytes")} live`,
    series: [{ name: "", values }],
  };
}

/**
 * @param {Selection} selection
 * @param {Period} period
 */
export function lanesOf(selection, period) {
  const { about, hasStates } = selection.table;
  if (about.counters) return counterLanes(selection, period);
  if (selection.table.isHeap) return [liveLane(selection, period)];
  if (about.is_aggregation) return aggregationLanes(selection, period);
  return hasStates ? stateLanes(selection, period) : [activityLane(selection, period)];
}
