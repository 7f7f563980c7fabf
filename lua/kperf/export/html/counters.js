// What counters come to over the selected time, with metrics under their parents.

// The time that `rows` cover, with that of overlapping ones counted once.
function coveredTime(table, rows) {
  if (!table.has("time")) return NaN;
  const [time, dur] = [table.values("time"), table.values("dur")];
  let covered = 0;
  let reached = -Infinity;
  for (const row of Array.from(rows).sort((a, b) => time[a] - time[b])) {
    covered += Math.max(time[row] + dur[row] - Math.max(time[row], reached), 0) || 0;
    reached = Math.max(reached, time[row] + dur[row]) || reached;
  }
  return covered;
}

function meanOverTime(table, values) {
  const durations = table.has("dur") ? table.values("dur") : null;
  let [sum, time] = [0, 0];
  for (const row of table.rows) {
    if (Number.isNaN(values[row])) continue;
    sum += values[row] * (durations?.[row] ?? 1);
    time += durations?.[row] ?? 1;
  }
  return sum / time;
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

function counterTotal(table, counter, elapsed, runs) {
  const { values, unit } = table.columns.get(counter.name);
  if (counter.adds_up) {
    const sum = sumRows(table.rows, values);
    const remark = runs > 1 ? `mean of ${runs} runs` : "";
    return { ...counter, unit, value: sum / runs, rate: rate((1e9 * sum) / elapsed, unit), remark };
  }
  const isExact = counter.overall !== undefined && !table.isFiltered;
  const value = isExact ? (counter.overall ?? NaN) : meanOverTime(table, values);
  return { ...counter, unit, value, remark: !isExact && table.rows.length > 1 ? "mean of the rows" : "" };
}

function countersCard(table) {
  const counters = inTreeOrder(table.counters);
  const value = ({ value, unit }) => (unit === "share" ? meter(value, percent(value)) : amount(value, unit));
  const remarks = (total) => [Number.isNaN(total.value) ? "not counted" : total.remark, total.description];
  const columns = [
    { title: "Counter", kind: "code", key: (total) => total.name, cell: (total) => "\u2003".repeat(2 * total.level) + total.name },
    { title: "Value", kind: "number", key: (total) => total.value, cell: value },
    { title: "Rate", kind: "number", cell: (total) => total.rate },
    { title: "Notes", kind: "faint wide", cell: (total) => remarks(total).filter(Boolean).join(" · ") },
  ];
  const grid = new Grid(columns, { page: 100 });
  const elapsed = h("span.matched");
  table.watch(() => {
    const time = table.has("dur") ? coveredTime(table, table.rows) : NaN;
    const runs = table.has("run") ? groupRows(table.rows, table.values("run")).size : 1;
    fill(elapsed, time > 0 && `over ${amount(time, "ns")}`);
    grid.show(counters.map((counter) => counterTotal(table, counter, time, runs)));
  });
  return card("counters", "Counters", elapsed, grid.element);
}
