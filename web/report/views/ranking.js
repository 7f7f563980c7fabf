// A column such as a latency, ranked by keys such as the variable, with the chosen group's histogram.
import { fill, h } from "../../common/dom.js";
import { percent } from "../../common/format.js";
import { get, watch } from "../address.js";
import { Group, rankedRows } from "../model/groups.js";
import { splitRows } from "../model/rows.js";
import { selected } from "../model/selection.js";
import { card, choice, chosenOf, fitted, meter, narrowToRow } from "../widgets/controls.js";
import { figureColumn, Grid } from "../widgets/grid.js";
import { binEdges, binsOf, histogram, shortUnit } from "../widgets/histogram.js";

/** @import { Ranking, Table } from "../model/table.js" */
/** @import { GridColumn } from "../widgets/grid.js" */

/**
 * @param {() => number} whole the total of all groups
 * @param {string} [unit]
 * @returns {GridColumn<Group>[]}
 */
function groupColumns(whole, unit) {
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
    figureColumn("Count", ({ rows }) => rows.length),
    figureColumn("Mean", ({ mean }) => mean, unit),
    figureColumn("p50", (group) => group.percentile(0.5), unit),
    figureColumn("p99", (group) => group.percentile(0.99), unit),
    figureColumn("Max", (group) => group.percentile(1), unit),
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
    `ranking.${table.number}.${index + 1}`,
    groupColumns(() => all.total, shortUnit(unit)),
    { page: 9, choose, isChosen: (group) => group === chosen },
  );

  watch(
    () => [selected(table), get(key)],
    () => {
      const selection = selected(table);
      const [rows, weights] = [rankedRows(table, selection.rows, column, only), selection.weights(column)];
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
