// Any Table as it is: sortable, and filtered by its texts.

const TIMES = ["time", "since"];

// Each label's place in alphabetical order, so that rows sort by comparing numbers.
function labelRanks(labels) {
  const ranks = new Float64Array(labels.length);
  Array.from(labels.keys())
    .sort((a, b) => compareKeys(labels[a], labels[b], 1))
    .forEach((label, rank) => (ranks[label] = rank));
  return ranks;
}

function rowsColumn(table, column) {
  const { name: title, unit } = column;
  let ranks;
  if (column.isText) {
    const key = (row) => (ranks ??= labelRanks(column.labels))[column.values[row]] ?? NaN;
    return { title, kind: "code", key, cell: (row) => column.text(row) };
  }
  const key = (row) => column.values[row];
  const plain = { title, kind: "number", key, cell: (row) => column.text(row) };
  if (unit === "ns" && TIMES.includes(title)) {
    return {
      ...plain,
      cell: (row) => (Number.isNaN(key(row)) ? NOTHING : seconds(key(row) - table.origin, 6)),
    };
  }
  if (!["%", "share"].includes(unit) || title === "coverage") return plain;
  const largest = column.values.reduce((most, value) => Math.max(most, Math.abs(value) || 0), 0);
  if (table.has("significant")) {
    const tone = (row) => (!table.values("significant")[row] ? "same" : key(row) > 0 ? "grew" : "shrank");
    const cell = (row) => meter(Math.abs(key(row)) / largest, points(key(row) / 100), tone(row));
    return title === "delta" ? { ...plain, cell } : plain;
  }
  return { ...plain, cell: (row) => meter(key(row) / (unit === "%" ? largest : 1), column.text(row)) };
}

// An aggregation's row keeps its histogram as text: each bucket's value, a colon and its count.
function bucketsHistogram(column, row) {
  const pairs = (column.labels[column.values[row]] ?? "").matchAll(/(-?\d+):(\d+)/g);
  const buckets = Array.from(pairs, ([, value, count]) => ({ value: Number(value), count: Number(count) }));
  const edges = buckets.length ? binning(buckets[0].value, buckets.at(-1).value) : [];
  const bins = edges.slice(1).map((to, i) => {
    const inside = buckets.filter(({ value }) => value >= edges[i] && value < to);
    return { from: edges[i], to, count: inside.reduce((sum, { count }) => sum + count, 0) };
  });
  return histogram(bins, column.unit);
}

const bucketsOf = (table) => [...table.columns.values()].find((column) => column.has_buckets);

function rowsView(table) {
  const buckets = bucketsOf(table);
  const shown = [...table.columns.values()].filter((column) => column !== buckets);
  const columns = shown.map((column) => rowsColumn(table, column));
  if (table.stacks)
    columns.push({ title: "stack", kind: "code", cell: (row) => table.tree.stackOf(row).join(" < ") });
  const chart = buckets && h("div.chart");
  const choose = buckets && ((row) => fill(chart, bucketsHistogram(buckets, row)));
  const grid = new Grid(columns, { page: buckets ? 10 : 20, choose });
  if (buckets && table.size) choose((grid.chosen = 0));

  const texts = shown.filter((column) => column.isText);
  let query = "";
  function update() {
    const matches =
      query &&
      matcher(
        query,
        texts.flatMap((column) => column.labels),
      );
    const tests = (query ? texts : []).map(({ labels, values }) => ({ hit: labels.map(matches), values }));
    grid.show(
      query ? keepRows(table.rows, (row) => tests.some(({ hit, values }) => hit[values[row]])) : table.rows,
    );
  }
  table.watch(update);
  const filter = searchBox("Filter rows", (text) => {
    query = text;
    update();
  });
  return { filter: texts.length > 0 && table.size > grid.page && filter, body: [grid.element, chart] };
}

// Beside other views of a long Table, its rows are decoded only when they are asked for.
function rowsCard(table, isAlone) {
  if (isAlone || bucketsOf(table)) {
    const { filter, body } = rowsView(table);
    return card("rows", "Rows", filter, body);
  }
  const details = h("details.card.rows", {}, h("summary", {}, h("h3", {}, "Rows")));
  const open = () => {
    const { filter, body } = rowsView(table);
    details.append(h("div", {}, h("div.controls", {}, filter), body));
  };
  details.addEventListener("toggle", open, { once: true });
  return details;
}
