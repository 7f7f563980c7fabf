// What counters come to over a selection.
import { groupRows, splitRows, sumRows } from "./rows.js";

/** @import { Rows } from "./rows.js" */
/** @import { Selection } from "./selection.js" */
/** @import { Counter } from "./table.js" */

/** @typedef {{ value: number, sum: number, unit?: string, remark?: string | false }} CounterTotal */

/**
 * The selected time that the rows cover, with that of overlapping ones counted once. A task has no
 * rows while it sleeps, so with tasks the gaps count too.
 * @param {Selection} selection
 */
export function coveredTime({ table, rows, range }) {
  const dur = table.durations;
  if (!table.has("time") || !dur) return NaN;
  const hasGaps = table.has("pid") && !table.has("run");
  if (hasGaps && range) return range[1] - range[0];
  const time = table.values("time");
  const [from, to] = range ?? [-Infinity, Infinity];
  let [covered, reached] = [0, from];
  for (const row of Array.from(hasGaps ? table.allRows : rows).sort((a, b) => time[a] - time[b])) {
    const start = hasGaps && covered > 0 ? reached : Math.max(time[row], reached);
    const end = Math.min(time[row] + dur[row], to);
    covered += Math.max(end - start, 0) || 0;
    reached = Math.max(reached, end) || reached;
  }
  return covered;
}

/**
 * @param {Selection} selection
 * @param {Rows} rows
 * @param {Float64Array} values
 */
function meanOverTime(selection, rows, values) {
  const durations = selection.table.durations && selection.weights("dur");
  let [sum, time] = [0, 0];
  for (const row of rows) {
    if (Number.isNaN(values[row])) continue;
    sum += values[row] * (durations?.[row] ?? 1);
    time += durations?.[row] ?? 1;
  }
  return sum / time;
}

/**
 * The rows of each thread, CPU or other key, the heaviest by the first counter first.
 * @param {Selection} selection
 */
export function counterGroups(selection) {
  const { table } = selection;
  const keys = (table.about.keys ?? []).filter(
    (key) => key !== "run" && !(key === "pid" && table.has("tid")),
  );
  const finest = keys.findIndex((key) => ["cpu", "core", "cluster", "socket"].includes(key));
  const columns = keys.slice(0, finest < 0 ? undefined : finest + 1).map((key) => table.column(key));
  const prefixes = columns.map(({ isText, name }) => (isText || name.endsWith("id") ? "" : `${name} `));
  const first = selection.weights(table.about.counters?.[0].name);
  return splitRows(selection.rows, columns)
    .map((rows) => ({
      name: columns.map((column, i) => prefixes[i] + column.text(rows[0])).join(" "),
      rows,
      weight: sumRows(rows, first),
    }))
    .sort((a, b) => b.weight - a.weight);
}

/**
 * A metric is exact only over all the rows, for which the host worked it out from its events.
 * @param {Selection} selection
 * @param {Rows} rows some of its rows
 * @param {Counter} counter
 * @returns {CounterTotal}
 */
export function counterTotal(selection, rows, counter) {
  const { table } = selection;
  const { values, unit } = table.column(counter.name);
  if (counter.adds_up) {
    const sum = sumRows(rows, selection.weights(counter.name));
    const runs = table.has("run") ? groupRows(rows, table.values("run")).size || 1 : 1;
    const isCut = sum < sumRows(rows, values);
    const remark = isCut ? "estimated: the range cuts an interval" : runs > 1 && `mean of ${runs} runs`;
    return { unit, sum, value: sum / runs, remark };
  }
  const isExact = counter.overall !== undefined && rows === table.allRows;
  const value = isExact ? (counter.overall ?? NaN) : meanOverTime(selection, rows, values);
  return { unit, sum: NaN, value, remark: !isExact && rows.length > 1 && "mean of the rows" };
}
