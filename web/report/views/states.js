// How long each thread of a wall-clock profile ran, waited for a CPU and slept.
import { amount, percent } from "../../common/format.js";
import { watch } from "../address.js";
import { groupRows } from "../model/rows.js";
import { selected } from "../model/selection.js";
import { STATES } from "../model/table.js";
import { card, meter, narrowToRow } from "../widgets/controls.js";
import { figureColumn, Grid } from "../widgets/grid.js";

/** @import { Rows } from "../model/rows.js" */
/** @import { Table } from "../model/table.js" */
/** @import { GridColumn } from "../widgets/grid.js" */

/** @typedef {{ name: string, row?: number, times: number[], total: number }} ThreadTimes */

/** @param {Table} table */
export function statesCard(table) {
  /** @type {GridColumn<ThreadTimes>[]} */
  const stateColumns = STATES.map((state, index) => ({
    title: state,
    kind: "number",
    key: ({ times }) => times[index],
    cell: ({ times, total }) =>
      meter(
        times[index] / total,
        `${amount(Math.round(times[index]), "ns")} · ${percent(times[index] / total)}`,
        state,
      ),
  }));
  /** @type {Grid<ThreadTimes>} */
  const grid = new Grid(`states.${table.number}`, [
    {
      title: "Thread",
      kind: "code wide",
      key: ({ name }) => name,
      cell: ({ name, row }) => [row !== undefined && narrowToRow([table.column("tid")], row), name],
    },
    figureColumn("Time", ({ total }) => Math.round(total), "ns"),
    ...stateColumns,
  ]);
  watch(
    () => [selected(table)],
    () => {
      const selection = selected(table);
      const [dur, { states }] = [selection.weights("dur"), table];
      /** @param {Rows} rows */
      function timesOf(rows) {
        const times = STATES.map(() => 0);
        for (const row of rows) times[states[row]] += dur[row] || 0;
        return { times, total: times.reduce((sum, time) => sum + time) };
      }
      const threads = Array.from(groupRows(selection.rows, table.values("tid")).values(), (rows) => {
        const row = rows[rows.length - 1];
        return { name: table.taskName(row), row, ...timesOf(rows) };
      });
      grid.show([
        { name: "all", ...timesOf(selection.rows) },
        ...threads.sort((a, b) => b.times[0] - a.times[0]),
      ]);
    },
  );
  return card("states", "Time by state", undefined, grid.element);
}
