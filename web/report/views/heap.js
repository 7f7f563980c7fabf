// Who allocated, and how much of that was live at the peak or never freed: the figures of the tool `heap`.
import { amount } from "../../common/format.js";
import { get, watch } from "../address.js";
import { freedTest, liveAtPeak } from "../model/heap.js";
import { keepRows, splitRows, sumRows } from "../model/rows.js";
import { selected } from "../model/selection.js";
import { card, choice, chosenOf, fitted, meter, narrowToRow } from "../widgets/controls.js";
import { figureColumn, Grid } from "../widgets/grid.js";

/** @import { Column } from "../../common/columns.js" */
/** @import { Rows } from "../model/rows.js" */
/** @import { Table } from "../model/table.js" */
/** @import { GridColumn } from "../widgets/grid.js" */

/**
 * @typedef {object} Site
 * @property {string} name
 * @property {Column[]} keys
 * @property {Rows} rows
 * @property {number} allocated
 * @property {number} peak
 * @property {number} unfreed
 * @property {number} blocks
 */

/** @type {Record<string, string[]>} */
const SPLITS = {
  func: ["func"],
  line: ["func", "file", "line"],
  module: ["module"],
  process: ["comm", "pid"],
};

/**
 * @param {() => Site | undefined} whole
 * @returns {GridColumn<Site>[]}
 */
function siteColumns(whole) {
  /** @type {(title: string, field: "allocated" | "peak" | "unfreed") => GridColumn<Site>} */
  const bytes = (title, field) => ({
    title,
    kind: "number",
    key: (site) => site[field],
    cell: (site) => meter(site[field] / (whole()?.[field] || 1), amount(site[field], "bytes")),
  });
  return [
    {
      title: "Site",
      kind: "code wide",
      key: ({ name }) => name,
      cell: ({ name, keys, rows }) => [narrowToRow(keys, rows[0]), fitted(name)],
    },
    bytes("Allocated", "allocated"),
    figureColumn("Blocks", ({ blocks }) => blocks),
    bytes("At the peak", "peak"),
    bytes("Never freed", "unfreed"),
    figureColumn("Samples", ({ rows }) => rows.length),
  ];
}

/** @param {Table} table */
export function heapCard(table) {
  const key = `split.${table.number}.0`;
  const names = Object.keys(SPLITS).filter((name) => SPLITS[name].every((column) => table.has(column)));
  const [bytes, isFreed] = [table.values("bytes"), freedTest(table)];
  /** @type {Site | undefined} */
  let all;
  const grid = new Grid(
    `heap.${table.number}`,
    siteColumns(() => all),
    { page: 11 },
  );
  watch(
    () => [selected(table), get(key)],
    () => {
      const { rows } = selected(table);
      const atPeak = new Float64Array(table.size);
      for (const row of liveAtPeak(table, rows)) atPeak[row] = bytes[row];
      /** @type {(rows: Rows, keys: Column[]) => Site} */
      const siteOf = (rows, keys) => ({
        name: keys.length ? keys.map((column) => column.text(rows[0])).join(" ") : "all",
        keys,
        rows,
        allocated: sumRows(rows, bytes) || 0,
        peak: sumRows(rows, atPeak) || 0,
        unfreed:
          sumRows(
            keepRows(rows, (row) => !isFreed(row)),
            bytes,
          ) || 0,
        blocks: Math.round(sumRows(rows, table.values("blocks")) || 0),
      });
      const keys = SPLITS[chosenOf(key, names)]?.map((name) => table.column(name));
      const sites = keys ? splitRows(rows, keys).map((rows) => siteOf(rows, keys)) : [];
      all = siteOf(rows, []);
      grid.show([all, ...sites.sort((a, b) => b.allocated - a.allocated)]);
    },
  );
  return card("heap", "Allocation sites", choice("Split by", key, names), grid.element);
}
