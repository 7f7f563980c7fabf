// The page: a heading, the timelines, the difference, and a section for each Table.
//
// model/ turns the host's packed columns and the address into figures, widgets/ draws, and each of
// views/ joins the two. A view is redrawn when what it watches changes, and by nothing else.
import { loadData } from "../common/columns.js";
import { h } from "../common/dom.js";
import { assignPeriods } from "./model/range.js";
import { Table } from "./model/table.js";
import { pageHeader } from "./views/header.js";
import { differenceSections, tableSection } from "./views/section.js";
import { Timeline } from "./views/timeline.js";
import { note } from "./widgets/controls.js";

/**
 * @typedef {object} Manifest
 * @property {string} title
 * @property {string} version
 * @property {Table["about"][]} tables
 * @property {Record<string, Record<number, string>>} [sources]
 */

/**
 * "/" goes to the search of the first graph that has not scrolled out of sight, or else the page's.
 * @param {KeyboardEvent} event
 */
function focusSearch(event) {
  const { key, target } = event;
  if (key !== "/" || !(target instanceof Element) || target.matches("input")) return;
  const flames = [...document.querySelectorAll(".flame")];
  const flame =
    target.closest(".flame") ?? flames.find((flame) => flame.getBoundingClientRect().bottom > 100);
  event.preventDefault();
  (flame ?? document).querySelector("input")?.focus();
}

/**
 * What changed comes first, then stacks, and the list of hits last.
 * @param {Table["about"]} about
 */
function sectionRank({ columns, is_before, is_after, stacks, is_hits }) {
  const isDiff = columns?.some(({ name }) => name === "significant");
  return [isDiff, is_before, is_after, stacks, !is_hits, true].findIndex(Boolean);
}

/** @param {[Manifest, Uint8Array]} data */
function showReport([manifest, blob]) {
  const ordered = manifest.tables.sort((a, b) => sectionRank(a) - sectionRank(b));
  const tables = ordered.map((about, index) => new Table(about, blob, index + 1));
  const periods = assignPeriods(tables);
  const hits = tables.find(({ about }) => about.is_hits);
  const sources = manifest.sources && new Map(Object.entries(manifest.sources));
  const timelines = periods.map((period) => new Timeline(period, hits).element);
  const differences = differenceSections(tables, periods);
  const sections = tables.map((table) => tableSection(table, sources, periods));
  document.body.append(
    pageHeader(manifest.title, [...differences, ...sections], tables, periods),
    // A trigger's page opens on what changed.
    h("main", {}, hits ? [differences, timelines] : [timelines, differences], sections),
    h("footer.end", {}, `kperf-lua ${manifest.version}`),
  );
  addEventListener("keydown", focusSearch);
}

loadData()
  .then(showReport)
  .catch((error) => {
    document.body.append(
      note(
        `This report could not be read: the file is damaged, or the browser is from before 2023. (${error})`,
      ),
    );
    throw error;
  });
