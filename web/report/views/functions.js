// The heaviest functions, and a view of the chosen one: its callers, callees and code.
import { fill, h } from "../../common/dom.js";
import { integer, percent } from "../../common/format.js";
import { matcher } from "../../common/matcher.js";
import { get, set, watch } from "../address.js";
import { chosenWeight, selected } from "../model/selection.js";
import { card, choice, chosenOf, meter, narrowButton, searchBox, toggle } from "../widgets/controls.js";
import { Grid } from "../widgets/grid.js";
import { codeListing } from "./listing.js";

/** @import { FunctionTotal } from "../model/calls.js" */
/** @import { Table } from "../model/table.js" */
/** @import { GridColumn } from "../widgets/grid.js" */
/** @import { Sources } from "./listing.js" */

/**
 * @param {string} title
 * @param {"self" | "total"} field
 * @param {() => number} largest the share that fills a bar
 * @returns {GridColumn<FunctionTotal>}
 */
function shareColumn(title, field, largest) {
  return {
    title,
    kind: "number",
    key: (entry) => entry[field],
    cell: (entry) => meter(entry[field] / largest(), percent(entry[field])),
  };
}

/**
 * @template {{ name: string, module: string }} Item
 * @param {string} title
 * @returns {GridColumn<Item>[]}
 */
export function nameColumns(title) {
  return [
    {
      title,
      kind: "code wide",
      key: ({ name }) => name,
      cell: ({ name }) => [narrowButton(`stacks with ${name}`, { func: name }), name],
    },
    { title: "Module", kind: "faint", key: ({ module }) => module, cell: ({ module }) => module },
  ];
}

/**
 * @param {Table} table
 * @param {Sources} sources
 */
export function functionsView(table, sources) {
  const { about } = table;
  const [weightKey, nameKey, moduleKey, listKey, codeKey] = ["weight", "view", "module", "list", "code"].map(
    (name) => `${name}.${table.number}`,
  );
  const weight = () => chosenWeight(table, weightKey);
  /** @type {FunctionTotal[]} */
  let entries = [];
  /** @type {FunctionTotal | undefined} */
  let chosen;
  const most = { self: 0, total: 0 };
  /** @param {FunctionTotal} entry */
  const choose = ({ name, module }) => set({ [nameKey]: name, [moduleKey]: module });

  /** @type {Grid<FunctionTotal>} */
  const grid = new Grid(
    `functions.${table.number}`,
    [
      shareColumn("Self", "self", () => most.self),
      ...(about.stacks ? [shareColumn("Total", "total", () => most.total)] : []),
      { title: "Count", kind: "number", key: ({ count }) => count, cell: ({ count }) => integer(count) },
      ...nameColumns("Function"),
    ],
    { choose, isChosen: (entry) => entry.id === chosen?.id },
  );
  /** @type {FunctionTotal[]} */
  let totals = [];
  watch(
    () => [selected(table), weight()],
    () => {
      totals = table.calls.functions(selected(table).leaves(weight()));
      most.self = totals[0]?.self;
      most.total = totals.reduce((top, entry) => Math.max(top, entry.total), 0);
    },
  );
  watch(
    () => [totals, get(listKey)],
    () => {
      const matches = matcher(get(listKey) ?? "", table.calls.funcs);
      entries = get(listKey) ? totals.filter(({ name }) => matches(name)) : totals;
      grid.show(entries);
    },
  );
  watch(
    () => [entries, get(nameKey), get(moduleKey)],
    () => {
      const [name, module] = [get(nameKey), get(moduleKey)];
      chosen =
        totals.find((entry) => entry.name === name && entry.module === (module ?? entry.module)) ??
        entries[0];
      grid.mark();
    },
  );
  const weights = !about.stacks && choice("Weigh by", weightKey, [...table.weighings.keys()]);
  const cards = [
    card(
      "functions",
      "Functions",
      [
        weights,
        !about.stacks && about.inlined && toggle("Inlined", "inlined"),
        searchBox("Filter functions", listKey),
      ],
      grid.element,
    ),
  ];

  const kinds = [about.lines && "lines", about.code && "instructions"].filter(
    (kind) => typeof kind === "string",
  );
  if (kinds.length > 0) {
    const subject = h("code.subject");
    const listing = h("div.listing", { tabindex: 0, role: "region", "aria-label": "The function's code" });
    watch(
      () => [chosen, get(codeKey)],
      () => {
        fill(subject, chosen?.name);
        fill(
          listing,
          chosen && codeListing(chosenOf(codeKey, kinds), selected(table), weight(), chosen, sources),
        );
        requestAnimationFrame(() => scrollToHottest(listing));
      },
    );
    cards.push(card("source", "Code", [subject, choice("Show", codeKey, kinds)], listing));
  }
  if (!about.stacks) return h("div.pair", {}, cards);

  const neighbours = ["Caller", "Callee"].map((title) => {
    /** @type {Grid<FunctionTotal>} */
    const grid = new Grid(
      `${title.toLowerCase()}s.${table.number}`,
      [shareColumn("Total", "total", () => chosen?.total ?? 1), ...nameColumns(title)],
      {
        page: 6,
        choose,
      },
    );
    const subject = h("code.subject");
    return { grid, subject, element: card(`${title.toLowerCase()}s`, `${title}s`, subject, grid.element) };
  });
  watch(
    () => [chosen],
    () => {
      const lists = chosen ? table.calls.neighbours(selected(table).leaves(weight()), chosen.id) : [[], []];
      neighbours.forEach(({ grid, subject }, index) => {
        fill(subject, chosen && `of ${chosen.name}`);
        grid.show(lists[index]);
      });
    },
  );
  return [
    h("div.pair", {}, cards),
    h(
      "div.pair",
      {},
      neighbours.map(({ element }) => element),
    ),
  ];
}

/** @param {HTMLElement} listing */
function scrollToHottest(listing) {
  const hottest = listing.querySelector(".hottest")?.getBoundingClientRect();
  if (hottest)
    listing.scrollTop += hottest.top - listing.getBoundingClientRect().top - listing.clientHeight / 2;
}
