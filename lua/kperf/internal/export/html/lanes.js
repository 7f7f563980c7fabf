// What a timeline plots. A lane has a `title`, `describe(value)` and `series`; a series has a
// `name`, and a value for each of the lane's equal steps of time, NaN where it has none.

const MOST_STEPS = 600;
const MOST_SERIES = 6;

// When the rows begin and end.
function timeSpan(table) {
  const time = table.values("time");
  const dur = table.durations;
  let [from, to] = [Infinity, -Infinity];
  for (let row = 0; row < table.size; row++) {
    const end = time[row] + (dur?.[row] || 0);
    if (!Number.isFinite(end)) continue;
    if (time[row] < from) from = time[row];
    if (end > to) to = end;
  }
  return { from, to };
}

function stepOf(time, { from, to }, steps) {
  return Math.min(Math.floor(((time - from) / (to - from)) * steps), steps - 1);
}

// Fewer steps for fewer rows, which would else draw as a comb.
function activityLane(table, span, rowsInAll) {
  const steps = Math.min(Math.max(Math.round(rowsInAll / 12), 20), MOST_STEPS / 3);
  const values = new Float64Array(steps);
  const [time, tallies] = [table.values("time"), table.tallies];
  const perSecond = (1e9 * steps) / (span.to - span.from);
  for (let row = 0; row < table.size; row++) {
    if (!Number.isNaN(time[row])) values[stepOf(time[row], span, steps)] += tallies[row] * perSecond;
  }
  const describe = (value) => `${brief(Math.round(value))} ${table.noun}s/s`;
  return { title: table.name, describe, series: [{ name: "", values }] };
}

// Each step gets the mean of the rows that cover its middle or have theirs in it. A row without
// `dur` lasts until the next.
function counterSeries(table, rows, counter, span) {
  const [time, values] = [table.values("time"), table.values(counter.name)];
  const dur = table.durations;
  const sums = new Float64Array(MOST_STEPS);
  const weights = new Float64Array(MOST_STEPS);
  const stepTime = (span.to - span.from) / MOST_STEPS;
  rows
    .sort((a, b) => time[a] - time[b])
    .forEach((row, index) => {
      const value = counter.adds_up ? (1e9 * values[row]) / dur[row] : values[row];
      const end = dur ? time[row] + dur[row] : (time[rows[index + 1]] ?? time[row]);
      if (!Number.isFinite(value + end)) return;
      const middle = stepOf((time[row] + end) / 2, span, MOST_STEPS);
      const [first, last] = [time[row], end].map((moment) => Math.round((moment - span.from) / stepTime));
      const weight = Math.max(Math.min(end - time[row], stepTime), 1);
      for (let step = Math.min(first, middle); step < Math.max(last, middle + 1); step++) {
        sums[step] += value * weight;
        weights[step] += weight;
      }
    });
  return sums.map((sum, step) => sum / weights[step]);
}

// No lanes if nothing was counted more than once.
function counterLanes(table, span) {
  const groups = counterGroups(table, table.allRows);
  if (groups.every(({ rows }) => rows.length < 2)) return [];
  const shown = groups.slice(0, MOST_SERIES);
  const lanes = table.counters.map((counter) => {
    const { unit } = table.columns.get(counter.name);
    const series = shown.map(({ name, rows }) => ({
      name,
      values: counterSeries(table, rows, counter, span),
    }));
    return {
      title: counter.name,
      describe: (value) => (counter.adds_up ? rate : brief)(value, unit),
      series,
    };
  });
  const counted = lanes.filter(({ series }) => series.some(({ values }) => values.some(Number.isFinite)));
  if (counted.length && groups.length > 1) counted.at(-1).legend = { others: groups.length - shown.length };
  return counted;
}

// An aggregation's rows say how many events fell in an interval, and not when.
function aggregationLanes(table, span) {
  const time = table.values("time");
  const intervals = [...groupRows(table.allRows, time).values()];
  if (intervals.length < 2) return [];
  const values = new Float64Array(MOST_STEPS);
  for (const rows of intervals) {
    const [start, dur] = [time[rows[0]], table.values("dur")[rows[0]]];
    const [first, last] = [start, start + dur].map((moment) => stepOf(moment, span, MOST_STEPS));
    if (dur > 0) values.fill((1e9 * sumRows(rows, table.tallies)) / dur, first, last + 1);
  }
  return [{ title: table.name, describe: rate, series: [{ name: "", values }] }];
}

function lanesOf(table, span, rowsInAll) {
  if (table.counters) return counterLanes(table, span);
  return table.is_aggregation ? aggregationLanes(table, span) : [activityLane(table, span, rowsInAll)];
}
