// Any Table as it is: sortable, with the whole stack and every field of the chosen row.
import { fill, h } from "../../common/dom.js";
import { NOTHING, points, seconds } from "../../common/format.js";
import { get, set, watch } from "../address.js";
import { selected } from "../model/selection.js";
import { card, fitted, meter, narrowButton, narrowToRow, searchBox } from "../widgets/controls.js";
import { compareKeys, Grid } from "../widgets/grid.js";
import { binEdges, histogram } from "../widgets/histogram.js";

/** @import { Column } from "../../common/columns.js" */
/** @import { Table } from "../model/table.js" */
/** @import { GridColumn } from "../widgets/grid.js" */

const TIMES = ["time", "since"];
/** What the columns of `kperf.diff` are called on a page. */
const DIFF_TITLES = new Map([
  ["a", "before"],
  ["b", "after"],
  ["delta", "change"],
]);

/**
 * Each label's place in alphabetical order, so that rows sort by comparing numbers.
 * @param {string[]} labels
 */
function labelRanks(labels) {
  const ranks = new Float64Array(labels.length);
  const order = Array.from(labels.keys()).sort((a, b) => compareKeys(labels[a], labels[b], 1));
  for (const [rank, label] of order.entries()) ranks[label] = rank;
  return ranks;
}

/**
 * @param {Table} table
 * @param {Column} column
 * @param {number} row
 */
function fieldText(table, column, row) {
  if (column.unit !== "ns" || !TIMES.includes(column.name)) return column.text(row);
  return Number.isNaN(column.values[row]) ? NOTHING : seconds(column.values[row] - table.origin, 6);
}

/**
 * @param {Table} table
 * @param {Column} column
 * @returns {GridColumn<number>}
 */
function gridColumn(table, column) {
  const { name, unit, values } = column;
  if (column.isText) {
    /** @type {Float64Array | undefined} */
    let ranks;
    /** @param {number} row */
    const key = (row) => {
      ranks ??= labelRanks(column.labels);
      return ranks[values[row]] ?? NaN;
    };
    return { title: name, kind: "code", key, cell: (row) => fitted(column.text(row)) };
  }
  const isDiff = table.has("significant");
  /** @type {GridColumn<number>} */
  const plain = {
    title: (isDiff && DIFF_TITLES.get(name)) || name,
    kind: "number",
    key: (row) => values[row],
    cell: (row) => fieldText(table, column, row),
  };
  if ((unit !== "%" && unit !== "share") || name === "coverage" || (isDiff && name !== "delta")) return plain;
  const largest = values.reduce((most, value) => Math.max(most, Math.abs(value) || 0), 0);
  if (!isDiff)
    return { ...plain, cell: (row) => meter(values[row] / (unit === "%" ? largest : 1), column.text(row)) };
  /** @param {number} row */
  const tone = (row) => (!table.values("significant")[row] ? "same" : values[row] > 0 ? "grew" : "shrank");
  return {
    ...plain,
    cell: (row) => meter(Math.abs(values[row]) / largest, points(values[row] / 100), tone(row)),
  };
}

/**
 * An aggregation's row keeps its histogram as text: each bucket's value, a colon and its count.
 * @param {Column} column
 * @param {number} row
 */
function bucketsChart(column, row) {
  const pairs = column.text(row).matchAll(/(-?\d+):(\d+)/g);
  const buckets = Array.from(pairs, ([, value, count]) => ({ value: Number(value), count: Number(count) }));
  const edges = buckets.length ? binEdges(buckets[0].value, buckets[buckets.length - 1].value) : [];
  const bins = edges.slice(1).map((to, i) => {
    const inside = buckets.filter(({ value }) => value >= edges[i] && value < to);
    return { from: edges[i], to, count: inside.reduce((sum, { count }) => sum + count, 0) };
  });
  return h("div.chart", {}, histogram(bins, column.unit));
}

/**
 * @param {Table} table
 * @param {Column[]} columns
 * @param {number} row
 */
function rowDetails(table, columns, row) {
  const tree = table.tree && table.calls;
  const fields = columns.map((column) => [
    h("dt", {}, column.name),
    h(
      "dd",
      {},
      (column.isText || column.entry.is_identifier) && narrowToRow([column], row),
      fieldText(table, column, row),
    ),
  ]);
  const frames = tree?.stackOf(row).map((call) => {
    const name = tree.name(call);
    return h(
      "li",
      {},
      narrowButton(`stacks with ${name}`, { func: name }),
      h("code", {}, name),
      h("small", {}, tree.moduleName(call)),
    );
  });
  return h(
    "div.details.pair",
    {},
    h("dl", {}, fields),
    table.about.stacks && h("ol", { "aria-label": "Stack" }, frames),
  );
}

/** @param {Table} table */
const bucketsOf = (table) => [...table.columns.values()].find((column) => column.entry.has_buckets);

/** @param {Table} table */
function rowsView(table) {
  const [buckets, key] = [bucketsOf(table), `row.${table.number}`];
  const shown = [...table.columns.values()].filter((column) => column !== buckets);
  const columns = shown.map((column) => gridColumn(table, column));
  if (table.about.stacks) {
    columns.push({
      title: "stack",
      kind: "code",
      cell: (row) =>
        table.calls
          .stackOf(row)
          .map((call) => table.calls.name(call))
          .join(" < "),
    });
  }
  let chosen = NaN;
  const opened = h("div");
  const grid = new Grid(`rows.${table.number}`, columns, {
    page: buckets ? 10 : 20,
    choose: (row) => set({ [key]: String(row) }, true),
    isChosen: (row) => row === chosen,
  });
  watch(
    () => [selected(table)],
    () => grid.show(selected(table).rows),
  );
  watch(
    () => [selected(table), get(key)],
    () => {
      const { rows } = selected(table);
      chosen = rows.includes(Number(get(key))) ? Number(get(key)) : buckets ? rows[0] : NaN;
      grid.mark();
      fill(
        opened,
        chosen >= 0 && [
          buckets && bucketsChart(buckets, chosen),
          get(key) && rowDetails(table, shown, chosen),
        ],
      );
    },
  );
  const isSearched = shown.some((column) => column.isText) && table.size > grid.page;
  return { filter: isSearched && searchBox("Search all rows", "search"), body: [grid.element, opened] };
}

/**
 * Beside other views of a long Table, its rows are decoded only when they are asked for.
 * @param {Table} table
 * @param {boolean} isAlone
 */
export function rowsCard(table, isAlone) {
  if (isAlone || bucketsOf(table)) {
    const { filter, body } = rowsView(table);
    return card("rows", "Rows", filter, body);
  }
  const details = h(
    "details.card.rows",
    { open: (get(`row.${table.number}`) ?? get(`sort.rows.${table.number}`)) && "" },
    h("summary", {}, h("h3", {}, "Rows")),
  );
  const open = () => {
    const { filter, body } = rowsView(table);
    details.append(h("div", {}, h("div.controls", {}, filter), body));
  };
  details.addEventListener("toggle", open, { once: true });
  return details;
}
