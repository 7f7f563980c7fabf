// Lists of row numbers, and loops over them that are quick for a million.

/** @typedef {Uint32Array | number[]} Rows */

/** @param {number} size */
export function sequence(size) {
  const numbers = new Uint32Array(size);
  for (let i = 0; i < size; i++) numbers[i] = i;
  return numbers;
}

/**
 * The rows for which `keep` holds. Far quicker than a typed array's own `filter`.
 * @param {Rows} rows
 * @param {(row: number) => unknown} keep
 * @returns {Uint32Array}
 */
export function keepRows(rows, keep) {
  const kept = new Uint32Array(rows.length);
  let count = 0;
  for (let i = 0; i < rows.length; i++) if (keep(rows[i])) kept[count++] = rows[i];
  return kept.subarray(0, count);
}

/**
 * The rows that have each value of `keys`.
 * @template Key
 * @param {Rows} rows
 * @param {ArrayLike<Key>} keys
 */
export function groupRows(rows, keys) {
  /** @type {Map<Key, number[]>} */
  const groups = new Map();
  for (let i = 0; i < rows.length; i++) {
    const group = groups.get(keys[rows[i]]);
    if (group) group.push(rows[i]);
    else groups.set(keys[rows[i]], [rows[i]]);
  }
  return groups;
}

/**
 * Whether there are rows, and all have one key. A later key often follows from the earlier, as a file does
 * from a function, and finding that out is far quicker than grouping.
 * @param {Rows} rows
 * @param {ArrayLike<unknown>} keys
 */
function areAlike(rows, keys) {
  const first = keys[rows[0]];
  for (let i = 1; i < rows.length; i++) if (!Object.is(keys[rows[i]], first)) return false;
  return rows.length > 0;
}

/**
 * The rows that agree in all of `columns`.
 * @param {Rows} rows
 * @param {{ keys: ArrayLike<unknown> }[]} columns
 */
export function splitRows(rows, columns) {
  let groups = [rows];
  for (const { keys } of columns)
    groups = groups.flatMap((group) =>
      areAlike(group, keys) ? [group] : [...groupRows(group, keys).values()],
    );
  return groups;
}

/**
 * Without the missing values; NaN if all are.
 * @param {Rows} rows
 * @param {Float64Array} values
 */
export function sumRows(rows, values) {
  let sum = 0;
  let any = rows.length === 0;
  for (let i = 0; i < rows.length; i++) {
    const value = values[rows[i]];
    if (Number.isNaN(value)) continue;
    sum += value;
    any = true;
  }
  return any ? sum : NaN;
}
