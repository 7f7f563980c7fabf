// A column such as a latency, ranked by keys such as the variable, with the chosen group's histogram.
import { fill, h } from "../../common/dom.js";
import { amount, percent } from "../../common/format.js";
import { get, watch } from "../address.js";
import { keepRows, splitRows, sumRows } from "../model/rows.js";
import { selected } from "../model/selection.js";
import { card, choice, chosenOf, fitted, meter, narrowToRow } from "../widgets/controls.js";
import { Grid } from "../widgets/grid.js";
import { binEdges, binsOf, histogram, shortUnit } from "../widgets/histogram.js";

/** @import { Column } from "../../common/columns.js" */
/** @import { Rows } from "../model/rows.js" */
/** @import { Ranking, Table } from "../model/table.js" */
/** @import { GridColumn } from "../widgets/grid.js" */

/** The rows that agree in `keys`. Their values are sorted only if the group is shown. */
class Group {
  /** @type {Float64Array | undefined} */
  #sorted;

  /**
   * @param {Rows} rows
   * @param {Column[]} keys
   * @param {Float64Array} values
   * @param {Float64Array} weights the selected part of each value
   */
  constructor(rows, keys, values, weights) {
    this.rows = rows;
    this.keys = keys;
    this.values = values;
    this.total = sumRows(rows, weights) || 0;
  }

  get name() {
    const known = this.keys.filter(({ values }) => !Number.isNaN(values[this.rows[0]]));
    const parts = known.map((key) =>
      key.name === "line"
        ? `:${key.values[this.rows[0]]}`
        : `${key.name === "data_region" && this.keys.length > 1 ? " in" : ""} ${key.text(this.rows[0])}`,
    );
    return parts.join("").trim() || (this.keys.length ? "unknown" : "all");
  }

  get sorted() {
    if (!this.#sorted) {
      const { rows, values } = this;
      const sorted = new Float64Array(rows.length);
      let count = 0;
      for (let i = 0; i < rows.length; i++)
        if (Number.isFinite(values[rows[i]])) sorted[count++] = values[rows[i]];
      this.#sorted = sorted.subarray(0, count).sort();
    }
    return this.#sorted;
  }

  get mean() {
    return sumRows(this.rows, this.values) / this.sorted.length;
  }

  /**
   * By nearest rank, as in a Table's `group`.
   * @param {number} share
   */
  percentile(share) {
    return this.sorted[Math.max(Math.ceil(share * this.sorted.length) - 1, 0)] ?? NaN;
  }
}

/**
 * @param {() => number} whole the total of all groups
 * @param {string} [unit]
 * @returns {GridColumn<Group>[]}
 */
function groupColumns(whole, unit) {
  /** @type {(title: string, key: (group: Group) => number, unit?: string) => GridColumn<Group>} */
  const figure = (title, key, unit) => ({
    title,
    kind: "number",
    key,
    cell: (group) => amount(key(group), unit),
  });
  return [
    {
      title: "Group",
      kind: "code wide",
      key: ({ name }) => name,
      cell: ({ name, keys, rows }) => [narrowToRow(keys, rows[0]), fitted(name)],
    },
    {
      title: "Of total",
      kind: "number",
      key: ({ total }) => total,
      cell: ({ total }) => meter(total / whole(), percent(total / whole())),
    },
    figure("Count", ({ rows }) => rows.length),
    figure("Mean", ({ mean }) => mean, unit),
    figure("p50", (group) => group.percentile(0.5), unit),
    figure("p99", (group) => group.percentile(0.99), unit),
    figure("Max", (group) => group.percentile(1), unit),
  ];
}

/**
 * @param {Table} table
 * @param {Ranking} ranking
 * @param {number} index among the Table's rankings
 */
export function rankingCard(table, { title, column, splits = [], only }, index) {
  const { values, unit } = table.column(column);
  const [key, names] = [`split.${table.number}.${index + 1}`, splits.map(({ name }) => name)];
  const [chart, remark] = [h("div.chart"), h("span.matched")];
  let all = new Group([], [], values, values);
  let chosen = all;
  /** @param {Group} group */
  function choose(group) {
    chosen = group;
    const edges = all.sorted.length ? binEdges(all.sorted[0], all.percentile(1)) : [];
    fill(chart, histogram(binsOf(group.sorted, edges), unit));
  }
  const grid = new Grid(
    groupColumns(() => all.total, shortUnit(unit)),
    { page: 9, choose, isChosen: (group) => group === chosen },
  );

  /** @param {Rows} rows */
  function ranked(rows) {
    if (!only) return keepRows(rows, (row) => Number.isFinite(values[row]));
    const kinds = table.column(only.column);
    const [isWanted, kind] = [kinds.labels.map((label) => only.values.includes(label)), kinds.values];
    return keepRows(rows, (row) => isWanted[kind[row]]);
  }
  watch(
    () => [selected(table), get(key)],
    () => {
      const selection = selected(table);
      const [rows, weights] = [ranked(selection.rows), selection.weights(column)];
      const keys = splits[names.indexOf(chosenOf(key, names))]?.columns.map((name) => table.column(name));
      const groups = keys ? splitRows(rows, keys).map((rows) => new Group(rows, keys, values, weights)) : [];
      all = new Group(rows, [], values, weights);
      fill(
        remark,
        weights !== values && "Shares are of the time in the range; the other figures, of whole events.",
      );
      choose((chosen.keys.length > 0 && groups.find((group) => group.name === chosen.name)) || all);
      grid.show([all, ...groups.sort((a, b) => b.total - a.total || b.rows.length - a.rows.length)]);
    },
  );
  const heading = title + (unit && !shortUnit(unit) ? `, in ${unit}` : "");
  return card(
    "latency",
    heading,
    [remark, choice("Split by", key, names)],
    h("div.pair.uneven", {}, grid.element, chart),
  );
}

/**
 * For what `t:hist` gives.
 * @param {Table} table
 */
export function binnedCard(table) {
  const [from, to, count] = ["from", "to", "count"].map((name) => table.values(name));
  const chart = h("div.chart");
  watch(
    () => [selected(table)],
    () => {
      const bins = Array.from(selected(table).rows, (row) => ({
        from: from[row],
        to: to[row],
        count: count[row] || 0,
      }));
      fill(chart, histogram(bins, table.column("from").unit));
    },
  );
  return card("latency", "Histogram", undefined, chart);
}
