// Groups of rows, and the figures that rankings show of them.
import { keepRows, sumRows } from "./rows.js";

/** @import { Column } from "../../common/columns.js" */
/** @import { Rows } from "./rows.js" */
/** @import { Only, Table } from "./table.js" */

/** The rows that agree in `keys`. Their values are sorted only if the group is shown. */
export class Group {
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
 * The rows that a ranking is of: those that `only` names, or else those with a value in `column`.
 * @param {Table} table
 * @param {Rows} rows
 * @param {string} column
 * @param {Only} [only]
 */
export function rankedRows(table, rows, column, only) {
  const { values, labels } = table.column(only?.column ?? column);
  if (!only) return keepRows(rows, (row) => Number.isFinite(values[row]));
  const isWanted = labels.map((label) => only.values.includes(label));
  return keepRows(rows, (row) => isWanted[values[row]]);
}
