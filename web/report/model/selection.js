// The part of a Table that the page's filters and range leave. Every figure is worked out from one.
//
// A row that lasts is cut at the range's ends: its time counts as far as it lies inside, and so, in
// proportion, does what was counted over an interval. Whatever else it has, such as the bytes of a
// read, counts whole.
import { get } from "../address.js";
import { activeFilters, testOf } from "./filters.js";
import { keepRows, sumRows } from "./rows.js";

/** @import { Leaves } from "./calls.js" */
/** @import { Range } from "./range.js" */
/** @import { Table } from "./table.js" */

/** The columns that are a part of a row's time, and whether that is its end. */
const STRETCHES = new Map([
  ["dur", false],
  ["blocked", false],
  ["runqueue", true],
]);

export class Selection {
  /** @type {Map<string | undefined, Float64Array>} */
  #weights = new Map();
  /** @type {Map<string | undefined, Leaves>} */
  #leaves = new Map();
  /** @type {string[]} The filters that the Table cannot follow. */
  ignored = [];

  /**
   * @param {Table} table
   * @param {Uint32Array} rows
   * @param {Range} [range]
   * @param {boolean} isOutside whether it is of the time around the range
   */
  constructor(table, rows, range, isOutside = false) {
    this.table = table;
    this.rows = rows;
    this.range = range;
    this.isOutside = isOutside;
  }

  get isWhole() {
    return this.rows === this.table.allRows;
  }

  /**
   * Like a Table's `weights`, but of the selected part of each row.
   * @param {string} [name]
   */
  weights(name = this.table.about.counts) {
    const weights = this.#weights.get(name) ?? this.#cut(name);
    this.#weights.set(name, weights);
    return weights;
  }

  /** @param {string} [name] */
  #cut(name = "") {
    const { table, rows, range, isOutside } = this;
    const { counters, is_aggregation } = table.about;
    const whole = table.weights(name);
    const isSpread = is_aggregation || counters?.some((counter) => counter.name === name && counter.adds_up);
    const dur = table.durations;
    if (!range || !dur || !(isSpread || STRETCHES.has(name))) return whole;
    const [time, lengths, isLast] = [table.values("time"), isSpread ? dur : whole, STRETCHES.get(name)];
    const cut = new Float64Array(table.size);
    for (let i = 0; i < rows.length; i++) {
      const row = rows[i];
      const start = isLast ? time[row] + dur[row] - lengths[row] : time[row];
      const inside = Math.max(Math.min(start + lengths[row], range[1]) - Math.max(start, range[0]), 0);
      const length = isOutside ? lengths[row] - inside : inside;
      cut[row] = lengths[row] > 0 ? whole[row] * (length / lengths[row]) : whole[row];
    }
    return cut;
  }

  /** @param {string} [name] as for `weights` */
  total(name) {
    return sumRows(this.rows, this.weights(name)) || 0;
  }

  /** @param {string} [name] as for `weights` */
  leaves(name) {
    const leaves =
      this.#leaves.get(name) ?? this.table.calls.leaves(this.rows, this.weights(name), this.weights());
    this.#leaves.set(name, leaves);
    return leaves;
  }

  /** With a range, the same threads and functions at all other times; else all the other rows. */
  rest() {
    const { table, range } = this;
    if (range) {
      const [time, dur] = [table.values("time"), table.durations];
      const rows = keepRows(
        filtered(table).rows,
        (row) => time[row] < range[0] || time[row] + (dur?.[row] || 0) > range[1],
      );
      return new Selection(table, rows, range, true);
    }
    const isSelected = new Uint8Array(table.size);
    for (const row of this.rows) isSelected[row] = 1;
    return new Selection(
      table,
      keepRows(table.allRows, (row) => !isSelected[row]),
    );
  }
}

/**
 * A function of a Table that gives its last result again while `keyOf` gives the same.
 * @param {(table: Table) => unknown} keyOf
 * @param {(table: Table) => Selection} select
 * @returns {(table: Table) => Selection}
 */
function remembered(keyOf, select) {
  /** @type {Map<Table, { key: string, selection: Selection }>} */
  const latest = new Map();
  return (table) => {
    const key = JSON.stringify(keyOf(table));
    const known = latest.get(table);
    const selection = known?.key === key ? known.selection : select(table);
    latest.set(table, { key, selection });
    return selection;
  };
}

/** What the filters leave of a Table, at all times. */
export const filtered = remembered(
  () => [activeFilters(), get("inlined")],
  (table) => {
    const selection = new Selection(table, table.allRows);
    for (const filter of activeFilters()) {
      const test = testOf(table, filter);
      if (test) selection.rows = keepRows(selection.rows, test);
      else selection.ignored.push(filter.subject);
    }
    return selection;
  },
);

/** What the filters and the range leave of a Table. */
export const selected = remembered(
  (table) => [activeFilters(), get("inlined"), table.period?.range],
  (table) => {
    const [all, range] = [filtered(table), table.period?.range];
    if (!range) return all;
    const [[from, to], time, dur] = [range, table.values("time"), table.durations];
    const rows = keepRows(all.rows, (row) =>
      dur?.[row] ? time[row] < to && time[row] + dur[row] > from : time[row] >= from && time[row] <= to,
    );
    return new Selection(table, rows, range);
  },
);

/**
 * The column that the reader chose to weigh a Table's stacks by; undefined for its rows.
 * @param {Table} table
 * @param {string} key of the choice in the address
 */
export function chosenWeight({ weighings }, key) {
  const label = get(key) ?? "";
  return weighings.has(label) ? weighings.get(label) : [...weighings.values()][0];
}
