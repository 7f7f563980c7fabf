// The page: a heading, the timelines, the difference, and a section for each Table.

function themeButton() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const button = h("button.theme", { onclick: () => apply(root.dataset.theme === "light") });
  function apply(dark) {
    root.dataset.theme = dark ? "dark" : "light";
    button.textContent = dark ? "Light" : "Dark";
    dispatchEvent(new Event("themechange"));
  }
  system.addEventListener("change", () => apply(system.matches));
  apply(system.matches);
  return button;
}

function qualityOf(table) {
  const flaws = table.quality ?? [];
  const chips = flaws.map((flaw) => {
    const tone = flaw.is_notable ? "notable" : flaw.count > 0 ? "slight" : "clean";
    return h(`span.chip.${tone}`, { title: flaw.meaning }, `${integer(flaw.count)} ${flaw.label}`);
  });
  const warnings = flaws
    .filter((flaw) => flaw.is_notable)
    .map(({ count, label, meaning }) => h("p", {}, h("b", {}, `${integer(count)} ${label}. `), meaning));
  return [h("div.quality", {}, chips), warnings.length > 0 && h("div.warnings", {}, warnings)];
}

function tableSection(table, sources) {
  const summary = h("span.summary");
  const total = sumRows(table.allRows, table.calls ? table.tallies : table.allRows.map(() => 1));
  table.watch(() => {
    const selected = table.calls ? sumRows(table.rows, table.tallies) : table.rows.length;
    const size = (table.isFiltered ? `${integer(selected)} of ` : "") + plural(total, table.noun);
    summary.textContent = [size, ...(table.facts ?? [])].join(" · ");
  });
  const [chips, warnings] = qualityOf(table);
  const isBinned = ["from", "to", "count"].every(
    (name) => table.has(name) && !table.columns.get(name).isText,
  );
  const views = [
    table.stacks && new Flame([table]).element,
    table.counters && countersCard(table),
    ...(table.latencies ?? []).map((name) => latencyCard(table, name)),
    table.tree && functionsCards(table, sources),
    isBinned && table.size <= MOST_BINS && binnedCard(table),
  ].filter(Boolean);
  const head = h("header", {}, h("h2", {}, table.name), summary, chips);
  return h("section", {}, head, warnings, views, rowsCard(table, views.length === 0));
}

// Samples of several events come as a Table for each, and like is compared with like.
function differenceSections(tables) {
  const sides = ["is_before", "is_after"].map((side) => tables.filter((table) => table[side] && table.tree));
  const event = (table) => table.columns.get("event")?.text(0);
  const isSingle = sides.every((side) => side.length === 1);
  return sides[0].flatMap((before) => {
    const after = sides[1].find((table) => isSingle || event(table) === event(before));
    if (!after) return [];
    const summary = h("span.summary", {}, `${before.name} → ${after.name}, as shares of each`);
    return h(
      "section",
      {},
      h("header", {}, h("h2", {}, "Difference"), summary),
      new Flame([before, after]).element,
    );
  });
}

function pageHeader(report, sections, timelines) {
  const ranges = h("div.controls");
  const chip = (timeline) => {
    const [from, to] = timeline.inputs.map((input) => input.value);
    return h(
      "button.range",
      { title: "Show the whole run", onclick: () => timeline.select(null) },
      `${from} to ${to} s ✕`,
    );
  };
  for (const timeline of timelines)
    timeline.onselect = () => fill(ranges, timelines.filter(({ range }) => range).map(chip));
  const links = sections.map((section, index) => {
    section.id = `section-${index + 1}`;
    return h("a", { href: `#${section.id}` }, section.querySelector("h2").textContent);
  });
  const title = h("h1", { title: report.title }, report.title);
  return h("header.top", {}, title, h("nav", {}, links.length > 1 && links), ranges, themeButton());
}

// "/" goes to the search of the first graph that has not scrolled out of sight.
function focusSearch(event) {
  if (event.key !== "/" || event.target.matches("input")) return;
  const flames = [...document.querySelectorAll(".flame")];
  const flame =
    event.target.closest(".flame") ?? flames.find((flame) => flame.getBoundingClientRect().bottom > 100);
  if (!flame) return;
  event.preventDefault();
  flame.querySelector("input").focus();
}

// What changed comes first, then stacks, and the list of hits last.
function sectionRank(table) {
  const kinds = [
    table.has("significant"),
    table.is_before,
    table.is_after,
    table.stacks,
    !table.is_hits,
    true,
  ];
  return kinds.findIndex(Boolean);
}

function showReport(report) {
  const hits = report.tables.find((table) => table.is_hits);
  const timelines = timelinesOf(report.tables, hits);
  const sources = new Map(Object.entries(report.sources));
  const tables = [...report.tables].sort((a, b) => sectionRank(a) - sectionRank(b));
  const sections = [...differenceSections(tables), ...tables.map((table) => tableSection(table, sources))];
  const main = h(
    "main",
    {},
    timelines.map((timeline) => timeline.element),
    sections,
  );
  document.body.append(
    pageHeader(report, sections, timelines),
    main,
    h("footer.end", {}, `kperf-lua ${report.version}`),
  );
  addEventListener("keydown", focusSearch);
}

loadReport()
  .then(showReport)
  .catch((error) => {
    document.body.append(
      note(
        `This report could not be read: the file is damaged, or the browser is from before 2023. (${error})`,
      ),
    );
    throw error;
  });
