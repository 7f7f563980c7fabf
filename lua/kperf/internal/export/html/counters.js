// What counters come to over the selected time, with metrics under their parents.

// The time that `rows` cover, with that of overlapping ones counted once. A task has no rows
// while it sleeps, so with tasks the gaps count too.
function coveredTime(table, rows) {
  if (!table.has("time")) return NaN;
  const [time, dur] = [table.values("time"), table.values("dur")];
  const hasGaps = table.has("pid") && !table.has("run");
  let covered = 0;
  let reached = -Infinity;
  for (const row of Array.from(rows).sort((a, b) => time[a] - time[b])) {
    const start = hasGaps && covered > 0 ? reached : Math.max(time[row], reached);
    covered += Math.max(time[row] + dur[row] - start, 0) || 0;
    reached = Math.max(reached, time[row] + dur[row]) || reached;
  }
  return covered;
}

function meanOverTime(table, rows, values) {
  const durations = table.durations;
  let [sum, time] = [0, 0];
  for (const row of rows) {
    if (Number.isNaN(values[row])) continue;
    sum += values[row] * (durations?.[row] ?? 1);
    time += durations?.[row] ?? 1;
  }
  return sum / time;
}

// The rows of each thread, CPU or other key, the heaviest by the first counter first.
function counterGroups(table, rows) {
  const keys = (table.keys ?? []).filter((key) => key !== "run" && !(key === "pid" && table.has("tid")));
  const finest = keys.findIndex((key) => ["cpu", "core", "socket"].includes(key));
  const columns = keys.slice(0, finest < 0 ? undefined : finest + 1).map((key) => table.columns.get(key));
  const label = (column, row) =>
    (column.isText || column.name.endsWith("id") ? "" : `${column.name} `) + column.text(row);
  const names = [];
  for (const row of rows) names[row] = columns.map((column) => label(column, row)).join(" ");
  const first = table.values(table.counters[0].name);
  return [...groupRows(rows, names)]
    .map(([name, rows]) => ({ name, rows, weight: sumRows(rows, first) }))
    .sort((a, b) => b.weight - a.weight);
}

// Each counter followed by those under it, with its `level`.
function inTreeOrder(counters) {
  const names = new Set(counters.map((counter) => counter.name));
  const under = (parent, level) =>
    counters
      .filter((counter) => (names.has(counter.parent) ? counter.parent : null) === parent)
      .flatMap((counter) => [{ ...counter, level }, ...under(counter.name, level + 1)]);
  return under(null, 0);
}

// A metric is exact only over all the rows, for which the host worked it out from its events.
function counterTotal(table, rows, counter) {
  const { values, unit } = table.columns.get(counter.name);
  if (counter.adds_up) {
    const sum = sumRows(rows, values);
    const runs = table.has("run") ? groupRows(rows, table.values("run")).size : 1;
    return { ...counter, unit, sum, value: sum / runs, remark: runs > 1 && `mean of ${runs} runs` };
  }
  const isExact = counter.overall !== undefined && rows === table.allRows;
  const value = isExact ? (counter.overall ?? NaN) : meanOverTime(table, rows, values);
  return { ...counter, unit, value, remark: !isExact && rows.length > 1 && "mean of the rows" };
}

// A row for each thread, CPU or other key.
function keyedGrid(table) {
  const counted = table.counters.filter(({ name }) => table.values(name).some(Number.isFinite));
  const columns = counted.map(({ name, adds_up }, index) => ({
    title: adds_up ? name : `${name} (mean)`,
    kind: "number",
    key: ({ totals }) => totals[index].value,
    cell: ({ totals }) => amount(totals[index].value, totals[index].unit),
  }));
  const grid = new Grid([
    { title: "For each", kind: "code", key: ({ name }) => name, cell: ({ name }) => name },
    ...columns,
  ]);
  const withTotals = ({ name, rows }) => ({
    name,
    totals: counted.map((counter) => counterTotal(table, rows, counter)),
  });
  table.watch(() => grid.show(counterGroups(table, table.rows).map(withTotals)));
  return h("div.keyed", {}, grid.element);
}

function countersCard(table) {
  const counters = inTreeOrder(table.counters);
  let elapsed;
  const value = ({ value, unit }) => (unit === "share" ? meter(value, percent(value)) : amount(value, unit));
  const remarks = (total) => [Number.isNaN(total.value) ? "not counted" : total.remark, total.description];
  const columns = [
    {
      title: "Counter",
      kind: "code",
      key: ({ name }) => name,
      cell: ({ name, level }) => "  ".repeat(level) + name,
    },
    { title: "Value", kind: "number", key: (total) => total.value, cell: value },
    {
      title: "Rate",
      kind: "number",
      cell: (total) => total.adds_up && rate((1e9 * total.sum) / elapsed, total.unit),
    },
    { title: "Notes", kind: "faint wide", cell: (total) => remarks(total).filter(Boolean).join(" · ") },
  ];
  const grid = new Grid(columns, { page: 100 });
  const span = h("span.matched");
  table.watch(() => {
    elapsed = table.has("dur") ? coveredTime(table, table.rows) : NaN;
    fill(span, elapsed > 0 && `over ${amount(elapsed, "ns")}`);
    grid.show(counters.map((counter) => counterTotal(table, table.rows, counter)));
  });
  const isKeyed = table.keys?.some((key) => key !== "run");
  return card("counters", "Counters", span, h("div.totals", {}, grid.element), isKeyed && keyedGrid(table));
}
