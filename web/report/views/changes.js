// The functions whose own share differs most between two Tables.
import { changeStrength, changeTone } from "../../common/colors.js";
import { percent, points } from "../../common/format.js";
import { watch } from "../address.js";
import { chosenWeight, selected } from "../model/selection.js";
import { card, meter } from "../widgets/controls.js";
import { Grid } from "../widgets/grid.js";
import { nameColumns } from "./functions.js";

/** @import { Table } from "../model/table.js" */
/** @import { GridColumn } from "../widgets/grid.js" */

/** @typedef {{ name: string, module: string, shares: number[] }} Change */

/** @param {Change} change */
const deltaOf = ({ shares }) => shares[1] - shares[0];

/**
 * @param {Table[]} tables before and after
 * @param {string} id that of their flame graph, whose weight it follows
 */
export function changesCard(tables, id) {
  let [largest, counts] = [0, [0, 0]];
  /** @param {Change} change */
  function bar(change) {
    const tone = changeTone(changeStrength(change.shares[0], change.shares[1], counts));
    return meter(Math.abs(deltaOf(change)) / largest, points(deltaOf(change)), tone);
  }
  /** @type {Grid<Change>} */
  const grid = new Grid(
    `changes.${id}`,
    /** @type {GridColumn<Change>[]} */ ([
      {
        title: "before",
        kind: "number",
        key: ({ shares }) => shares[0],
        cell: ({ shares }) => percent(shares[0]),
      },
      {
        title: "after",
        kind: "number",
        key: ({ shares }) => shares[1],
        cell: ({ shares }) => percent(shares[1]),
      },
      { title: "change", kind: "number", key: deltaOf, cell: bar },
      ...nameColumns("Function"),
    ]),
    { page: 6 },
  );
  const weight = () => chosenWeight(tables[0], `weight.${id}`);
  watch(
    () => [...tables.map(selected), weight()],
    () => {
      /** @type {Map<string, Change>} By name alone, since two builds' files may be named apart. */
      const changes = new Map();
      const column = tables[1].has(weight() ?? "") ? weight() : undefined;
      counts = tables.map((table) => selected(table).total());
      (counts.includes(0) ? [] : tables).forEach((table, side) => {
        for (const { name, module, self } of table.calls.functions(selected(table).leaves(column))) {
          if (!self) continue;
          const change = changes.get(name) ?? { name, module, shares: [0, 0] };
          change.shares[side] += self;
          changes.set(name, change);
        }
      });
      const ranked = [...changes.values()].sort((a, b) => Math.abs(deltaOf(b)) - Math.abs(deltaOf(a)));
      largest = ranked.length ? Math.abs(deltaOf(ranked[0])) : 0;
      grid.show(ranked);
    },
  );
  return card("changes", "What changed", undefined, grid.element);
}
