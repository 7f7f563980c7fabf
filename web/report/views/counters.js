// Counters' totals and rates, with metrics under their parents, and a row for each key.
import { fill, h } from "../../common/dom.js";
import { amount, percent, rate } from "../../common/format.js";
import { watch } from "../address.js";
import { counterGroups, counterTotal, coveredTime } from "../model/counts.js";
import { selected } from "../model/selection.js";
import { card, fitted, meter } from "../widgets/controls.js";
import { Grid } from "../widgets/grid.js";

/** @import { CounterTotal } from "../model/counts.js" */
/** @import { Counter, Table } from "../model/table.js" */
/** @import { GridColumn } from "../widgets/grid.js" */

/** @typedef {Counter & { level: number }} TreeCounter */
/** @typedef {{ name: string, totals: CounterTotal[] }} KeyedTotals */

/**
 * Each counter followed by those under it.
 * @param {Counter[]} counters
 */
function inTreeOrder(counters) {
  const names = new Set(counters.map((counter) => counter.name));
  /** @type {(parent: string | undefined, level: number) => TreeCounter[]} */
  const under = (parent, level) =>
    counters
      .filter((counter) => (names.has(counter.parent ?? "") ? counter.parent : undefined) === parent)
      .flatMap((counter) => [{ ...counter, level }, ...under(counter.name, level + 1)]);
  return under(undefined, 0);
}

/**
 * A row for each thread, CPU or other key.
 * @param {Table} table
 * @param {Counter[]} counters
 */
function keyedGrid(table, counters) {
  const counted = counters.filter(({ name }) => table.values(name).some(Number.isFinite));
  /** @type {GridColumn<KeyedTotals>[]} */
  const columns = counted.map(({ name, adds_up }, index) => ({
    title: adds_up ? name : `${name} (mean)`,
    kind: "number",
    key: ({ totals }) => totals[index].value,
    cell: ({ totals }) => amount(totals[index].value, totals[index].unit),
  }));
  /** @type {Grid<KeyedTotals>} */
  const grid = new Grid(`keys.${table.number}`, [
    { title: "For each", kind: "code", key: ({ name }) => name, cell: ({ name }) => fitted(name) },
    ...columns,
  ]);
  watch(
    () => [selected(table)],
    () => {
      const selection = selected(table);
      const groups = counterGroups(selection);
      grid.show(
        groups.map(({ name, rows }) => ({
          name,
          totals: counted.map((one) => counterTotal(selection, rows, one)),
        })),
      );
    },
  );
  return h("div.keyed", {}, grid.element);
}

/**
 * @param {Table} table
 * @param {Counter[]} counters
 */
export function countersCard(table, counters) {
  let elapsed = NaN;
  /** @type {GridColumn<TreeCounter & CounterTotal>[]} */
  const columns = [
    {
      title: "Counter",
      kind: "code",
      key: ({ name }) => name,
      cell: ({ name, level }) => "  ".repeat(level) + name,
    },
    {
      title: "Value",
      kind: "number",
      key: ({ value }) => value,
      cell: ({ value, unit }) => (unit === "share" ? meter(value, percent(value)) : amount(value, unit)),
    },
    {
      title: "Rate",
      kind: "number",
      cell: ({ adds_up, sum, unit }) => adds_up && rate((1e9 * sum) / elapsed, unit),
    },
    {
      title: "Notes",
      kind: "faint wide",
      cell: ({ value, remark, description }) =>
        [Number.isNaN(value) ? "not counted" : remark, description].filter(Boolean).join(" · "),
    },
  ];
  const grid = new Grid(`counters.${table.number}`, columns, { page: 100 });
  const [span, ordered] = [h("span.matched"), inTreeOrder(counters)];
  watch(
    () => [selected(table)],
    () => {
      const selection = selected(table);
      elapsed = coveredTime(selection);
      fill(span, elapsed > 0 && `over ${amount(elapsed, "ns")}`);
      grid.show(
        ordered.map((counter) => ({ ...counter, ...counterTotal(selection, selection.rows, counter) })),
      );
    },
  );
  const isKeyed = table.about.keys?.some((key) => key !== "run");
  return card(
    "counters",
    "Counters",
    span,
    h("div.totals", {}, grid.element),
    isKeyed && keyedGrid(table, counters),
  );
}
