// The heaviest functions, and the source lines of the chosen one.

const CONTEXT_LINES = 3;
const MOST_LISTED_LINES = 2000;

// For each function and module: `self`, `count`, and `total` with recursion counted once.
function functionTotals(table, weights) {
  const { tree } = table;
  const { weight, count } = tree.leaves(table.rows, weights, table.tallies);
  const below = weight.slice();
  for (let call = tree.size - 1; call > 0; call--) below[tree.parent[call]] += below[call];
  const totals = new Map();
  for (let call = 1; call < tree.size; call++) {
    if (!below[call] && !count[call]) continue;
    const id = tree.func[call] * tree.modules.length + tree.module[call];
    let entry = totals.get(id);
    if (!entry) totals.set(id, (entry = { id, call, self: 0, count: 0, total: 0, covered: 0 }));
    entry.self += weight[call] / below[0];
    entry.count += count[call];
    if (call < entry.covered) continue;
    entry.total += below[call] / below[0];
    entry.covered = tree.end[call];
  }
  return [...totals.values()].sort((a, b) => b.self - a.self || b.total - a.total);
}

// `lines` maps a line's number to its share of the function.
function fileListing(path, lines, text = {}) {
  const heaviest = [...lines].sort((a, b) => b[1] - a[1]).slice(0, MOST_LISTED_LINES);
  const shown = new Set();
  for (const [line] of heaviest) {
    for (let near = line - CONTEXT_LINES; near <= line + CONTEXT_LINES; near++) {
      if (near === line || near in text) shown.add(near);
    }
  }
  const [[hottest, most]] = heaviest;
  const hasText = hottest in text;
  const rows = [...shown]
    .sort((a, b) => a - b)
    .map((line, index) => {
      const share = lines.get(line);
      const classes = [line === hottest && "hottest", hasText && index > 0 && !shown.has(line - 1) && "gap"];
      const attributes = { class: classes.filter(Boolean).join(" "), style: `--heat: ${share / most || 0}` };
      const cells = [share !== undefined && percent(share), line > 0 ? String(line) : NOTHING, text[line]];
      return h(
        "tr",
        attributes,
        cells.map((cell) => h("td", {}, cell)),
      );
    });
  const heading = h(
    "h4",
    { title: path },
    path.split("/").slice(-2).join("/"),
    !hasText && h("small", {}, "no source text"),
  );
  return [heading, h("table", {}, h("tbody", {}, rows))];
}

function sourceListing(table, weights, { call }, sources) {
  const { tree } = table;
  const isOwn = (other) => tree.func[other] === tree.func[call] && tree.module[other] === tree.module[call];
  const rows = keepRows(table.rows, (row) => isOwn(tree.callOfRow[row]));
  if (rows.length === 0) return note("All of its share lies in the functions that it calls.");
  const file = table.columns.get("file");
  const total = sumRows(rows, weights);
  const files = [...groupRows(rows, file.values)].map(([id, rows]) => ({
    id,
    rows,
    weight: sumRows(rows, weights),
  }));
  return files
    .sort((a, b) => b.weight - a.weight)
    .map(({ id, rows, weight }) => {
      if (Number.isNaN(id)) {
        const part = files.length > 1 ? `${percent(weight / total)} of it` : "It";
        return note(`${part} has no line information. Build with -g, or install its debug files.`);
      }
      const lines = [...groupRows(rows, table.values("line"))].map(([line, rows]) => [
        line || 0,
        sumRows(rows, weights) / total,
      ]);
      return fileListing(file.labels[id], new Map(lines), sources.get(file.labels[id]));
    });
}

function functionsCards(table, sources) {
  const { tree } = table;
  const weights = table.weighing(table.weights?.[0]);
  const subject = h("code.subject");
  const listing = h("div.listing", { tabindex: 0, role: "region", "aria-label": "Source lines" });
  function list(entry) {
    if (!table.lines) return;
    fill(subject, entry && tree.name(entry.call));
    fill(listing, entry && sourceListing(table, weights, entry, sources));
    requestAnimationFrame(() => {
      const hottest = listing.querySelector(".hottest");
      if (hottest)
        listing.scrollTop +=
          hottest.getBoundingClientRect().top -
          listing.getBoundingClientRect().top -
          listing.clientHeight / 2;
    });
  }

  const name = (entry) => tree.name(entry.call);
  const module = (entry) => tree.modules[tree.module[entry.call]];
  const most = {};
  const share = (title, field) => {
    const cell = (entry) => meter(entry[field] / most[field], percent(entry[field]));
    return { title, kind: "number", key: (entry) => entry[field], cell };
  };
  const columns = [
    share("Self", "self"),
    ...(table.stacks ? [share("Total", "total")] : []),
    { title: "Count", kind: "number", key: (entry) => entry.count, cell: (entry) => integer(entry.count) },
    { title: "Function", kind: "code wide", key: name, cell: name },
    { title: "Module", kind: "faint", key: module, cell: module },
  ];
  const grid = new Grid(columns, { choose: table.lines && list, id: (entry) => entry.id });
  let totals = [];
  let query = "";
  function show() {
    const matches = matcher(query, tree.funcs);
    const entries = totals.filter((entry) => matches(name(entry)));
    const chosen = entries.find((entry) => entry.id === grid.chosen) ?? entries[0];
    grid.chosen = chosen?.id;
    grid.show(entries);
    list(chosen);
  }
  table.watch(() => {
    totals = functionTotals(table, weights);
    for (const field of ["self", "total"])
      most[field] = totals.reduce((top, entry) => Math.max(top, entry[field]), 0);
    show();
  });
  const filter = searchBox("Filter functions", (text) => {
    query = text;
    show();
  });
  const functions = card("functions", "Functions", filter, grid.element);
  return table.lines
    ? h("div.pair", {}, functions, card("source", "Source lines", subject, listing))
    : functions;
}
