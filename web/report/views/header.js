// The bar at the top: the title, the sections, the page's filters and the theme.
import { fill, h } from "../../common/dom.js";
import { get, set, watch } from "../address.js";
import { activeFilters, onlyKey } from "../model/filters.js";
import { STATES } from "../model/table.js";
import { searchBox } from "../widgets/controls.js";
import { rangeTexts } from "./timeline.js";

/** @import { Period } from "../model/range.js" */
/** @import { Table } from "../model/table.js" */

const MOST_OPTIONS = 1000;

function themeButton() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (get("theme") ? get("theme") === "dark" : system.matches);
  const button = h("button.theme", { onclick: () => set({ theme: isDark() ? "light" : "dark" }, true) });
  function apply() {
    document.documentElement.dataset.theme = isDark() ? "dark" : "light";
    button.textContent = isDark() ? "Light" : "Dark";
    dispatchEvent(new Event("themechange"));
  }
  system.addEventListener("change", apply);
  watch(() => [isDark()], apply);
  return button;
}

/**
 * The values of a column in all Tables, with a name for each, those with the most rows first.
 * @param {Table[]} tables
 * @param {string} name
 */
function optionsOf(tables, name) {
  /** @type {Map<string, { label: string, count: number }>} */
  const options = new Map();
  for (const table of tables.filter((table) => table.has(name))) {
    const column = table.column(name);
    const isState = name === "state" && table.hasStates;
    const values = isState ? table.states : column.values;
    const tids = name === "pid" ? table.columns.get("tid")?.values : undefined;
    /** @type {Map<number, { row: number, count: number }>} */
    const seen = new Map();
    for (let row = 0; row < table.size; row++) {
      const value = values[row];
      const entry = seen.get(value) ?? { row, count: 0 };
      if (entry.count++ === 0) seen.set(value, entry);
      // A task goes by its last name, and a process by that of its first thread.
      if (!tids || tids[row] === value) entry.row = row;
    }
    for (const [value, { row, count }] of seen) {
      if (Number.isNaN(value)) continue;
      const text = isState ? STATES[value] : column.text(row);
      const label = name === "state" ? text : table.taskName(row, name);
      options.set(text, { label, count: count + (options.get(text)?.count ?? 0) });
    }
  }
  return new Map(
    [...options].sort((a, b) => b[1].count - a[1].count).map(([value, { label }]) => [value, label]),
  );
}

/**
 * @param {string} key
 * @param {string} plural
 * @param {Map<string, string>} options
 */
function menu(key, plural, options) {
  if (options.size < 2) return undefined;
  const items = [["", `All ${plural}`], ...options]
    .slice(0, MOST_OPTIONS)
    .map(([value, label]) => h("option", { value }, label));
  const select = h(
    "select",
    { "aria-label": plural, onchange: (event) => set({ [key]: event.target.value }) },
    items,
  );
  watch(
    () => [get(key)],
    () => {
      select.value = get(key) ?? "";
    },
  );
  return select;
}

/**
 * The controls that narrow the page, and a chip for each filter in force, which removes it.
 * @param {Table[]} tables
 * @param {Period[]} periods
 */
function filterBar(tables, periods) {
  const menus = Object.entries({ pid: "processes", tid: "threads", state: "states" }).map(
    ([name, plural]) => ({
      key: onlyKey(name),
      plural,
      options: optionsOf(tables, name),
    }),
  );
  /** @type {(text: string, removal: Record<string, string | undefined>) => HTMLElement} */
  const chip = (text, removal) =>
    h("button.filter", { title: `Remove: ${text}`, onclick: () => set(removal) }, h("span", {}, text), "✕");
  const chips = h("div.controls", { role: "group", "aria-label": "Filters" });
  watch(
    () => [JSON.stringify([activeFilters(), periods.map(({ range }) => range)])],
    () => {
      const ranges = periods.map(
        (period) =>
          period.range && chip(`${rangeTexts(period, period.range).join(" to ")} s`, period.selecting()),
      );
      const filters = activeFilters().map(({ key, value, subject }) => {
        const label = menus.find((one) => one.key === key)?.options.get(value) ?? value;
        return chip(`${subject}: ${label}`, { [key]: undefined });
      });
      fill(chips, ranges, filters);
    },
  );
  const controls = menus.map(({ key, plural, options }) => menu(key, plural, options));
  return h("div.filters", {}, searchBox("Search stacks and fields", "search"), controls, chips);
}

/**
 * @param {string} title
 * @param {HTMLElement[]} sections
 * @param {Table[]} tables
 * @param {Period[]} periods
 */
export function pageHeader(title, sections, tables, periods) {
  const links = sections.map((section) =>
    h("button", { onclick: () => section.scrollIntoView() }, section.querySelector("h2")?.textContent),
  );
  const nav = h("nav", {}, links.length > 1 && links);
  return h("header.top", {}, h("h1", { title }, title), nav, themeButton(), filterBar(tables, periods));
}
