// What narrows the page beside time. In the address, `only.COLUMN` keeps the rows with a value,
// `func` those with a function on their stack, and `search` those with a match in a stack or field.
import { NOTHING } from "../../common/format.js";
import { matcher } from "../../common/matcher.js";
import { entries } from "../address.js";
import { STATES } from "./table.js";

/** @import { Table } from "./table.js" */

/** @typedef {{ key: string, value: string, subject: string }} Filter */
/** @typedef {(row: number) => unknown} Test */

const ONLY = "only.";
const SUBJECTS = new Map([
  ["func", "function"],
  ["search", "search"],
  ["only.pid", "process"],
  ["only.tid", "thread"],
]);

/** @param {string} column */
export const onlyKey = (column) => ONLY + column;

/** @returns {Filter[]} */
export function activeFilters() {
  return entries()
    .filter(([key, value]) => value && (SUBJECTS.has(key) || key.startsWith(ONLY)))
    .map(([key, value]) => ({ key, value, subject: SUBJECTS.get(key) ?? key.slice(ONLY.length) }));
}

/**
 * @param {Table} table
 * @param {string} name
 * @param {string} value
 * @returns {Test | undefined}
 */
function valueTest(table, name, value) {
  if (name === "state" && table.hasStates && STATES.includes(value)) {
    const [states, wanted] = [table.states, STATES.indexOf(value)];
    return (row) => states[row] === wanted;
  }
  const column = table.columns.get(name);
  if (!column) return undefined;
  if (value === NOTHING) return (row) => column.text(row) === NOTHING;
  const { keys, values } = column;
  if (keys !== values) return (row) => keys[row] === value;
  const wanted = column.isText ? column.labels.indexOf(value) : Number(value);
  return (row) => values[row] === wanted;
}

/**
 * @param {Table} table
 * @param {(name: string) => boolean} matches
 * @returns {Test}
 */
function stackTest({ calls }, matches) {
  const [nearest, callOfRow] = [calls.nearestMatches(matches), calls.callOfRow];
  return (row) => nearest[callOfRow[row]];
}

/**
 * @param {Table} table
 * @param {string} query
 * @returns {Test | undefined}
 */
function searchTest(table, query) {
  const columns = [...table.columns.values()];
  const texts = columns.filter((column) => column.isText && !column.entry.has_buckets);
  if (texts.length === 0) return undefined;
  const matches = matcher(query, [
    ...texts.flatMap((column) => column.labels),
    ...(table.tree ? table.calls.funcs : []),
  ]);
  const tests = table.tree ? [stackTest(table, matches)] : [];
  for (const column of texts) {
    const isMatch = column.labels.map(matches);
    if (!isMatch.includes(true)) continue;
    const { values } = column;
    tests.push((row) => isMatch[values[row]]);
  }
  for (const { values } of /^\d+$/.test(query) ? columns.filter(({ entry }) => entry.is_identifier) : []) {
    tests.push((row) => values[row] === Number(query));
  }
  return (row) => tests.some((test) => test(row));
}

/**
 * Which rows pass a filter; undefined if the Table has nothing to tell it by.
 * @param {Table} table
 * @param {Filter} filter
 */
export function testOf(table, { key, value }) {
  if (key === "search") return searchTest(table, value);
  if (key !== "func") return valueTest(table, key.slice(ONLY.length), value);
  return table.tree ? stackTest(table, (name) => name === value) : valueTest(table, "func", value);
}
