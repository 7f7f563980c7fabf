// The heap source's blocks through time, as host/table/lifetimes.c reckons them.
import { keepRows } from "./rows.js";

/** @import { Rows } from "./rows.js" */
/** @import { Table } from "./table.js" */

/**
 * When each block is no longer live. One that was never freed still is at its last moment.
 * @param {Table} table
 */
function endsOf(table) {
  const [dur, isFreed] = [table.values("dur"), freedTest(table)];
  return table.values("time").map((time, row) => time + dur[row] + (isFreed(row) ? 0 : 0.5));
}

/** @param {Table} table */
export function freedTest(table) {
  const freed = table.values("freed");
  return (/** @type {number} */ row) => freed[row] === 1;
}

/**
 * Tells `visit` the live bytes after each birth and death, in order of time.
 * @param {Table} table
 * @param {Rows} rows
 * @param {(time: number, bytes: number) => void} visit
 */
export function sweep(table, rows, visit) {
  const [time, ends, bytes] = [table.values("time"), endsOf(table), table.values("bytes")];
  const births = rows.slice().sort((a, b) => time[a] - time[b]);
  const deaths = rows.slice().sort((a, b) => ends[a] - ends[b]);
  for (let born = 0, dead = 0, live = 0; dead < deaths.length; ) {
    const isBirth = born < births.length && time[births[born]] < ends[deaths[dead]];
    const row = isBirth ? births[born++] : deaths[dead++];
    live += isBirth ? bytes[row] : -bytes[row];
    visit(isBirth ? time[row] : ends[row], live);
  }
}

/**
 * The blocks that were live when their bytes were the most.
 * @param {Table} table
 * @param {Rows} rows
 */
export function liveAtPeak(table, rows) {
  let [most, peak] = [-1, 0];
  sweep(table, rows, (time, bytes) => {
    if (bytes > most) [most, peak] = [bytes, time];
  });
  const [time, ends] = [table.values("time"), endsOf(table)];
  return keepRows(rows, (row) => time[row] <= peak && peak < ends[row]);
}
