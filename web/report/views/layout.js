// A struct's fields and holes, each with its share of the struct's latency in the selection.
import { amount, percent } from "../../common/format.js";
import { get, watch } from "../address.js";
import { rankedRows } from "../model/groups.js";
import { splitRows, sumRows } from "../model/rows.js";
import { selected } from "../model/selection.js";
import { card, choice, chosenOf, meter } from "../widgets/controls.js";
import { Grid } from "../widgets/grid.js";

/** @import { Rows } from "../model/rows.js" */
/** @import { Field, Table } from "../model/table.js" */
/** @import { GridColumn } from "../widgets/grid.js" */

/** @typedef {Field & { count: number, cycles: number, share: number }} UsedField */

const ACCESSES = { column: "op", values: ["load", "store"] };

/**
 * @param {Table} table
 * @param {Rows} rows the accesses to one struct
 * @param {Field[]} fields
 * @returns {UsedField[]}
 */
function withUse(table, rows, fields) {
  const [names, offsets] = [table.columns.get("data_field"), table.columns.get("data_offset")];
  const latencies = table.values("latency");
  const groups = splitRows(rows, [names ?? [], offsets ?? []].flat()).filter((group) => group.length > 0);
  /** @type {(name?: string, offset?: number) => string} */
  const place = (name, offset) => `${name} ${offset ?? NaN}`;
  const byPlace = new Map(
    groups.map((group) => [place(names?.labels[names.values[group[0]]], offsets?.values[group[0]]), group]),
  );
  const total = sumRows(rows, latencies);
  return fields.map((field) => {
    let [count, cycles] = [0, 0];
    for (const { data_field, data_offset } of field.accessed_as ?? []) {
      const group = byPlace.get(place(data_field, data_offset)) ?? [];
      count += group.length;
      cycles += sumRows(group, latencies) || 0;
    }
    return { ...field, count, cycles, share: cycles / total };
  });
}

/** @returns {GridColumn<UsedField>[]} */
function fieldColumns() {
  /** @type {(title: "line" | "offset" | "size" | "count" | "cycles", isUse?: boolean) => GridColumn<UsedField>} */
  const figure = (title, isUse) => ({
    title,
    kind: "number",
    key: (field) => field[title],
    cell: (field) => (isUse && field.count === 0 ? "" : amount(field[title])),
  });
  return [
    figure("line"),
    figure("offset"),
    figure("size"),
    { title: "field", kind: "code", key: ({ field }) => field, cell: ({ field }) => field },
    { title: "type", kind: "code wide", cell: ({ type }) => type },
    figure("count", true),
    figure("cycles", true),
    {
      title: "percent",
      kind: "number",
      key: ({ share }) => share,
      cell: ({ count, share }) => count > 0 && meter(share, percent(share)),
    },
  ];
}

/**
 * @param {Table} table
 * @param {{ name: string, fields: Field[] }[]} layouts
 */
export function layoutCard(table, layouts) {
  const [key, names] = [`layout.${table.number}`, layouts.map(({ name }) => name)];
  const grid = new Grid(key, fieldColumns(), { page: 32 });
  watch(
    () => [selected(table), get(key)],
    () => {
      const { name, fields } = layouts[names.indexOf(chosenOf(key, names))];
      const rows = rankedRows(table, selected(table).rows, "latency", {
        column: "data_type",
        values: [name],
      });
      grid.show(withUse(table, rankedRows(table, rows, "latency", ACCESSES), fields));
    },
  );
  const title = names.length > 1 ? "Layout" : `Layout of ${names[0]}`;
  return card("layout", title, choice("Struct", key, names), grid.element);
}
