// A Table's section. Its columns decide which views it gets.
import { fill, h } from "../../common/dom.js";
import { integer, plural } from "../../common/format.js";
import { watch } from "../address.js";
import { sumRows } from "../model/rows.js";
import { filtered, selected } from "../model/selection.js";
import { changesCard } from "./changes.js";
import { countersCard } from "./counters.js";
import { Flame } from "./flame.js";
import { functionsView } from "./functions.js";
import { heapCard } from "./heap.js";
import { layoutCard } from "./layout.js";
import { binnedCard, rankingCard } from "./ranking.js";
import { rowsCard } from "./rows.js";
import { statesCard } from "./states.js";
import { summaryCard } from "./summary.js";

/** @import { Content } from "../../common/dom.js" */
/** @import { Period } from "../model/range.js" */
/** @import { Table } from "../model/table.js" */
/** @import { Sources } from "./listing.js" */

const MOST_BINS = 400;

/**
 * A tracer's are its answer and come first; the misses of memory samples follow their latencies.
 * @param {Table} table
 */
const summaryCards = (table) =>
  table.about.summaries?.map((summary, index) => summaryCard(table, summary, index));

/**
 * In the order in which they are shown. Each gives nothing for a Table that it does not suit.
 * @type {((table: Table, sources: Sources) => Content)[]}
 */
const VIEWS = [
  (table) => table.hasStates && statesCard(table),
  (table) => table.isHeap && heapCard(table),
  (table) => table.hasNumber("dur") && summaryCards(table),
  (table) => table.about.stacks && new Flame([table], String(table.number)).element,
  (table) => table.about.counters && countersCard(table, table.about.counters),
  (table) => table.about.rankings?.map((ranking, index) => rankingCard(table, ranking, index)),
  (table) => table.about.layouts && layoutCard(table, table.about.layouts),
  (table) => !table.hasNumber("dur") && summaryCards(table),
  (table, sources) => table.tree && !table.isRanking && functionsView(table, sources),
  (table) =>
    ["from", "to", "count"].every((name) => table.hasNumber(name)) &&
    table.column("from").entry.type !== "address" &&
    table.size <= MOST_BINS &&
    binnedCard(table),
];

/** @param {Table} table */
function qualityOf(table) {
  const flaws = table.about.quality ?? [];
  const chips = flaws.map((flaw) => {
    const tone = flaw.is_notable ? "notable" : flaw.count > 0 ? "slight" : "clean";
    return h(`span.chip.${tone}`, { title: flaw.meaning }, `${integer(flaw.count)} ${flaw.label}`);
  });
  const warnings = flaws
    .filter((flaw) => flaw.is_notable)
    .map(({ count, label, meaning }) => h("p", {}, h("b", {}, `${integer(count)} ${label}. `), meaning));
  const scope = h("small", {}, "in the whole run:");
  watch(
    () => [selected(table)],
    () => {
      scope.hidden = selected(table).isWhole || chips.length === 0;
    },
  );
  return [h("div.quality", {}, scope, chips), warnings.length > 0 && h("div.warnings", {}, warnings)];
}

/**
 * Says which parts of the selection some Tables have no column for.
 * @param {Table[]} tables
 * @param {Period[]} periods
 */
function unfollowedNote(tables, periods) {
  const element = h("p.unfollowed");
  const subjects = () => {
    const lacksTime = periods.some(({ range }) => range) && tables.some(({ period }) => !period);
    return [
      ...new Set([...(lacksTime ? ["time"] : []), ...tables.flatMap((table) => filtered(table).ignored)]),
    ];
  };
  watch(subjects, () => {
    element.hidden = subjects().length === 0;
    fill(element, `Not narrowed by ${subjects().join(" or ")}: these rows don't have it.`);
  });
  return element;
}

/**
 * @param {Table} table
 * @param {Sources} sources
 * @param {Period[]} periods
 */
export function tableSection(table, sources, periods) {
  const summary = h("span.summary");
  const total = table.tree ? sumRows(table.allRows, table.weights()) : table.size;
  watch(
    () => [selected(table)],
    () => {
      const selection = selected(table);
      const part = selection.isWhole
        ? ""
        : `${integer(table.tree ? selection.total() : selection.rows.length)} of `;
      summary.textContent = [part + plural(total, table.noun), ...(table.about.facts ?? [])].join(" · ");
    },
  );
  const [chips, warnings] = qualityOf(table);
  const views = VIEWS.map((view) => view(table, sources)).filter(Boolean);
  const head = h("header", {}, h("h2", {}, table.about.name), summary, chips);
  const unfollowed = !table.about.is_hits && unfollowedNote([table], periods);
  return h(
    "section",
    { id: `section-${table.number}` },
    head,
    warnings,
    unfollowed,
    views,
    rowsCard(table, views.length === 0),
  );
}

/**
 * Samples of several events come as a Table for each, and like is compared with like.
 * @param {Table[]} tables
 * @param {Period[]} periods
 */
export function differenceSections(tables, periods) {
  const befores = tables.filter(({ about, tree }) => about.is_before && tree);
  const afters = tables.filter(({ about, tree }) => about.is_after && tree);
  /** @param {Table} table */
  const event = (table) => table.columns.get("event")?.text(0);
  const isSingle = befores.length === 1 && afters.length === 1;
  // The rows of `kperf.diff` say what changed, by the script's own key and the exact test.
  const isRanked = tables.some((table) => table.has("significant"));
  return befores.flatMap((before) => {
    const after = afters.find((table) => isSingle || event(table) === event(before));
    if (!after) return [];
    const [sides, id] = [[before, after], `${before.number}-${after.number}`];
    const summary = h("span.summary", {}, `${before.about.name} → ${after.about.name}, as shares of each`);
    const head = h("header", {}, h("h2", {}, "Difference"), summary);
    return h(
      "section",
      {},
      head,
      unfollowedNote(sides, periods),
      !isRanked && changesCard(sides, id),
      new Flame(sides, id).element,
    );
  });
}
