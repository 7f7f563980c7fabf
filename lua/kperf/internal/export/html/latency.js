// Histograms: of a latency, split by a key such as the data's source; and of ready-made buckets.

const MOST_LATENCY_GROUPS = 200;
const MOST_BINS = 400;
const MOST_BIN_LABELS = 9;

// `bins` have `from`, `to` and `count`.
function histogram(bins, unit) {
  if (bins.length === 0) return note("No values here.");
  const most = Math.max(...bins.map((bin) => bin.count));
  const total = bins.reduce((sum, bin) => sum + bin.count, 0);
  const every = Math.ceil(bins.length / MOST_BIN_LABELS);
  const bare = ["ns", "bytes"].includes(unit) ? unit : undefined;
  const readout = h(
    "div.status",
    {},
    h("span", {}, plural(total, "value") + (unit && !bare ? `, in ${unit}` : "")),
  );
  const bars = bins.map(({ from, to, count }, index) => {
    const text = `${amount(from, bare)} to ${amount(to, unit)}: ${integer(count)} (${percent(count / total)})`;
    // A single value in the tail must still be seen.
    const style = `height: ${count ? `max(2px, ${(100 * count) / most}%)` : 0}`;
    const attributes = {
      role: "img",
      "aria-label": text,
      onmouseenter: () => fill(readout, h("b", {}, text)),
    };
    return h("div", attributes, h("i", { style }), index % every === 0 && h("span", {}, brief(from, bare)));
  });
  return [readout, h("div.histogram", {}, bars)];
}

// Bins by powers of two, each in `parts`, so that the range `least` to `most` has about 40.
function binning(least, most) {
  const first = Math.floor(Math.log2(Math.max(least, 1)));
  const octaves = Math.floor(Math.log2(Math.max(most, 1))) - first + 1;
  const parts = Math.min(octaves <= 12 ? 4 : octaves <= 24 ? 2 : 1, 2 ** (first + 2));
  const edges = least < 1 ? [Math.min(least, 0)] : [];
  for (let power = 2 ** first; power <= 2 * most; power *= 2) {
    const step = Math.max(power / parts, 1);
    for (let edge = power; edge < 2 * power; edge += step) edges.push(edge);
  }
  return [...edges.filter((edge) => edge <= most), edges.find((edge) => edge > most) ?? 1];
}

// How many of the sorted `values` are below `limit`.
function rankOf(values, limit) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] < limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

function binsOf(values, edges) {
  return edges
    .slice(1)
    .map((to, i) => ({ from: edges[i], to, count: rankOf(values, to) - rankOf(values, edges[i]) }));
}

// Percentiles go by nearest rank, as those of a Table's `group` do.
function latencyGroup(name, rows, column) {
  const values = new Float64Array(rows.length);
  for (let i = 0; i < rows.length; i++) values[i] = column[rows[i]];
  values.sort();
  const at = (share) => values[Math.max(Math.ceil(share * values.length) - 1, 0)] ?? NaN;
  const total = sumRows(rows, column);
  return {
    name,
    values,
    total,
    count: rows.length,
    mean: total / rows.length,
    p50: at(0.5),
    p99: at(0.99),
    max: at(1),
  };
}

function latencyCard(table, name) {
  const { values, unit } = table.columns.get(name);
  const bare = unit === "ns" ? unit : undefined;
  let key = table.keys?.[0];
  let all;
  let edges;
  const chart = h("div.chart");
  const draw = (group) => fill(chart, histogram(group.count ? binsOf(group.values, edges) : [], unit));
  const figure = (title, field, unit) => ({
    title,
    kind: "number",
    key: (group) => group[field],
    cell: (group) => amount(group[field], unit),
  });
  const columns = [
    { title: "Group", kind: "code wide", key: (group) => group.name, cell: (group) => group.name },
    {
      title: "Of total",
      kind: "number",
      key: (group) => group.total,
      cell: (group) => meter(group.total / all.total, percent(group.total / all.total)),
    },
    figure("Count", "count"),
    ...[
      ["Mean", "mean"],
      ["p50", "p50"],
      ["p99", "p99"],
      ["Max", "max"],
    ].map(([title, field]) => figure(title, field, bare)),
  ];
  const grid = new Grid(columns, {
    page: 9,
    choose: draw,
    id: (group) => (group === all ? null : group.name),
  });
  function update() {
    const rows = keepRows(table.rows, (row) => Number.isFinite(values[row]));
    all = latencyGroup("all", rows, values);
    edges = all.count ? binning(all.values[0], all.max) : [];
    const column = table.columns.get(key);
    const groups = [...(column ? groupRows(rows, column.values).values() : [])]
      .map((rows) => ({ rows, total: sumRows(rows, values) }))
      .sort((a, b) => b.total - a.total)
      .slice(0, MOST_LATENCY_GROUPS)
      .map(({ rows }) => latencyGroup(column.text(rows[0]), rows, values));
    const chosen = groups.find((group) => group.name === grid.chosen) ?? all;
    grid.chosen = grid.id(chosen);
    grid.show([all, ...groups]);
    draw(chosen);
  }
  table.watch(update);
  const keys = choice("Split by", table.keys ?? [], (chosen) => {
    key = chosen;
    update();
  });
  const title = (name === "dur" ? "Durations" : "Latency") + (unit && !bare ? ` in ${unit}` : "");
  return card("latency", title, keys, h("div.pair", {}, grid.element, chart));
}

// For what `t:hist` gives.
function binnedCard(table) {
  const [from, to, count] = ["from", "to", "count"].map((name) => table.values(name));
  const bins = Array.from(table.allRows, (row) => ({ from: from[row], to: to[row], count: count[row] || 0 }));
  return card(
    "latency",
    "Histogram",
    null,
    h("div.chart", {}, histogram(bins, table.columns.get("from").unit)),
  );
}
