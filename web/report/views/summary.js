// A table that a tool prints, such as the most contended locks, worked out anew for the selection.
import { fill, h } from "../../common/dom.js";
import { percent } from "../../common/format.js";
import { watch } from "../address.js";
import { Group, rankedRows } from "../model/groups.js";
import { keepRows, splitRows, sumRows } from "../model/rows.js";
import { selected } from "../model/selection.js";
import { card, fitted, meter, narrowToRow } from "../widgets/controls.js";
import { figureColumn, Grid } from "../widgets/grid.js";

/** @import { Column } from "../../common/columns.js" */
/** @import { Summary, Table } from "../model/table.js" */
/** @import { GridColumn } from "../widgets/grid.js" */

/**
 * @param {Column} column
 * @returns {GridColumn<Group>}
 */
function keyColumn(column) {
  const isLong = column.entry.type === "stack" || column.name === "args";
  return {
    title: column.name,
    kind: isLong ? "code long" : "code",
    key: ({ rows }) => (column.isText ? column.text(rows[0]) : column.values[rows[0]]),
    cell: ({ rows }) => [
      narrowToRow([column], rows[0]),
      isLong ? column.text(rows[0]) : fitted(column.text(rows[0])),
    ],
  };
}

/**
 * @param {Column} column
 * @param {boolean} [isList]
 * @param {boolean} [hasTail]
 * @returns {GridColumn<Group>[]}
 */
function figuresOf({ name, unit, entry }, isList, hasTail) {
  if (isList) return [figureColumn(name, ({ total }) => total, unit)];
  /** @type {GridColumn<Group>} */
  const count = figureColumn("count", ({ rows }) => rows.length);
  if (entry.type === "boolean")
    return [
      count,
      figureColumn("misses", ({ total }) => total),
      figureColumn("rate", ({ mean }) => mean, "share"),
    ];
  return [
    count,
    figureColumn("total", ({ total }) => Math.round(total), unit),
    figureColumn("mean", ({ mean }) => Math.round(mean), unit),
    ...(hasTail ? [figureColumn("p99", (group) => group.percentile(0.99), unit)] : []),
    figureColumn("longest", (group) => group.percentile(1), unit),
  ];
}

/**
 * @param {Table} table
 * @param {Summary} summary
 * @param {number} index among the Table's summaries
 */
export function summaryCard(table, { title, column, by, sums = [], having, only, has_tail, is_list }, index) {
  const [ranked, keys] = [table.column(column), by.map((name) => table.column(name))];
  const [needed, remark] = [having ? table.column(having) : undefined, h("span.matched")];
  let whole = 0;
  /** @type {GridColumn<Group>} */
  const share = {
    ...figureColumn("percent", ({ total }) => total),
    cell: ({ total }) => meter(total / whole, percent(total / whole)),
  };
  /** @type {GridColumn<Group>[]} */
  const columns = [
    ...(is_list ? [] : [share]),
    ...figuresOf(ranked, is_list, has_tail),
    ...sums.map((name) =>
      figureColumn(name, ({ rows }) => sumRows(rows, table.values(name)), table.column(name).unit),
    ),
    ...keys.map(keyColumn),
  ];
  const grid = new Grid(`summary.${table.number}.${index + 1}`, columns, { page: 8 });
  watch(
    () => [selected(table)],
    () => {
      const selection = selected(table);
      const [all, weights] = [rankedRows(table, selection.rows, column, only), selection.weights(column)];
      const rows = needed ? keepRows(all, (row) => needed.values[row] >= (needed.isText ? 0 : 1)) : all;
      const parts = is_list ? Array.from(rows, (row) => [row]) : splitRows(rows, keys);
      const groups = parts.map((part) => new Group(part, keys, ranked.values, weights));
      whole = sumRows(all, weights);
      fill(
        remark,
        weights !== ranked.values && "Time is that in the range; the other figures are of whole events.",
      );
      grid.show(groups.filter(({ total }) => total > 0).sort((a, b) => b.total - a.total));
    },
  );
  return card("summed", title, remark, grid.element);
}
