// Tables, from the columns that host/formats/page_data.h packs. Each is decoded when first used.

async function loadReport() {
  const element = document.getElementById("data");
  const compressed = new Blob([fromBase64(element.textContent)]).stream();
  const stream = compressed.pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const size = Number(element.dataset.manifestSize);
  const report = JSON.parse(new TextDecoder().decode(bytes.subarray(0, size)));
  report.tables = report.tables.map((entry) => new Table(entry, bytes.subarray(size)));
  return report;
}

function fromBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

function decodeVarints(bytes, size, areSteps) {
  const values = new Float64Array(size);
  for (let row = 0, at = 0, previous = 0; row < size; row++) {
    let code = 0;
    for (let scale = 1, byte = 128; byte >= 128; scale *= 128) {
      byte = bytes[at++];
      code += (byte & 127) * scale;
    }
    const half = Math.floor(code / 2);
    values[row] = code === 0 ? NaN : previous + (code === 2 * half ? -half : half);
    if (areSteps && code !== 0) previous = values[row];
  }
  return values;
}

function sequence(size) {
  const numbers = new Uint32Array(size);
  for (let i = 0; i < size; i++) numbers[i] = i;
  return numbers;
}

// The rows for which `keep` holds. Far quicker than a typed array's own `filter`.
function keepRows(rows, keep) {
  const kept = new Uint32Array(rows.length);
  let count = 0;
  for (let i = 0; i < rows.length; i++) if (keep(rows[i])) kept[count++] = rows[i];
  return kept.subarray(0, count);
}

// A Map from each value of `keys` to the rows that have it.
function groupRows(rows, keys) {
  const groups = new Map();
  for (let i = 0; i < rows.length; i++) {
    const group = groups.get(keys[rows[i]]);
    if (group) group.push(rows[i]);
    else groups.set(keys[rows[i]], [rows[i]]);
  }
  return groups;
}

// Without the missing values; NaN if all are.
function sumRows(rows, values) {
  let sum = 0;
  let any = rows.length === 0;
  for (let i = 0; i < rows.length; i++) {
    const value = values[rows[i]];
    if (Number.isNaN(value)) continue;
    sum += value;
    any = true;
  }
  return any ? sum : NaN;
}

// `values` holds a number for each row, NaN where there is none. That of a text is its index in
// `labels`.
class Column {
  #values;
  #labels;
  #words;

  constructor(entry, size, blob) {
    const { values, texts, ...facts } = entry;
    Object.assign(this, facts, { size, bytes: blob.subarray(...values), texts: blob.subarray(...texts) });
    this.isText = this.type === "text" || this.type === "stack";
  }

  get labels() {
    return (this.#labels ??= new TextDecoder("utf-8", { ignoreBOM: true }).decode(this.texts).split("\n"));
  }

  get words() {
    const Words = this.type === "int64" ? BigInt64Array : BigUint64Array;
    return (this.#words ??= new Words(this.bytes.slice(0, 8 * this.size).buffer));
  }

  get values() {
    return (this.#values ??= this.#decode());
  }

  #decode() {
    const { bytes, size, encoding } = this;
    if (encoding === "doubles") return new Float64Array(bytes.slice().buffer);
    if (encoding !== "words") return decodeVarints(bytes, size, encoding === "steps");
    return new Float64Array(size).map((_, row) => (bytes[8 * size + row] ? NaN : Number(this.words[row])));
  }

  text(row) {
    const value = this.values[row];
    if (Number.isNaN(value)) return NOTHING;
    if (this.isText) return this.labels[value];
    if (this.type === "boolean") return value ? "yes" : "no";
    const exact = this.encoding === "words" ? this.words[row] : value;
    if (this.type === "address") return `0x${exact.toString(16)}`;
    if (this.is_identifier) return String(exact);
    return this.encoding === "words" && !this.unit ? integer(exact) : amount(value, this.unit);
  }
}

// A text column of the call tree, as one of the rows.
class CallColumn {
  #values;
  isText = true;

  constructor(column, calls) {
    Object.assign(this, { name: column.name, column, calls });
  }

  get labels() {
    return this.column.labels;
  }

  get values() {
    const ids = this.column.values;
    return (this.#values ??= this.calls.values.map((call) => ids[call]));
  }

  text(row) {
    return this.column.text(this.calls.values[row]);
  }
}

function columnsOf(packed, blob) {
  return new Map((packed.columns ?? []).map((entry) => [entry.name, new Column(entry, packed.size, blob)]));
}

// Its `rows` are those in the selected time. Views `watch` it to follow them.
class Table {
  #watchers = [];
  #ones;
  origin = 0;

  constructor(entry, blob) {
    Object.assign(this, entry, { columns: columnsOf(entry, blob) });
    this.rows = this.allRows = sequence(this.size);
    this.noun =
      this.has("period") || this.has("op") ? "sample" : this.calls || this.latencies ? "event" : "row";
    if (!entry.calls) return;
    const calls = columnsOf(entry.call_of_row, blob).get("call");
    const tree = columnsOf(entry.calls, blob);
    this.tree = new CallTree(tree, calls.values);
    for (const name of ["func", "module"]) {
      if (!this.has(name)) this.columns.set(name, new CallColumn(tree.get(name), calls));
    }
  }

  has(name) {
    return this.columns.has(name);
  }

  values(name) {
    return this.columns.get(name).values;
  }

  // The rows' lengths in time, if they have any.
  get durations() {
    const column = this.columns.get("dur");
    return column && !column.isText ? column.values : null;
  }

  // How many rows each stands for.
  get tallies() {
    return this.counts ? this.values(this.counts) : (this.#ones ??= new Float64Array(this.size).fill(1));
  }

  // What each row weighs by a column, or by its tally if that is undefined.
  weighing(name) {
    return name === undefined ? this.tallies : this.values(name);
  }

  // What its stacks can be weighed by, the usual first: from a label to what `weighing` takes.
  // Samples always go by their period, since at a fixed rate that varies.
  get weighings() {
    const label = (name) => (name === "period" ? `${this.noun}s` : name);
    const choices = new Map((this.weights ?? []).map((name) => [label(name), name]));
    if (!choices.has(label("period"))) choices.set(label("period"), undefined);
    for (const name of ["latency", "sum"])
      if (this.columns.get(name)?.isText === false) choices.set(name, name);
    return choices;
  }

  get isFiltered() {
    return this.rows !== this.allRows;
  }

  // The same Table, with the rows that are not selected.
  rest() {
    const isSelected = new Uint8Array(this.size);
    for (let i = 0; i < this.rows.length; i++) isSelected[this.rows[i]] = 1;
    const rows = keepRows(this.allRows, (row) => !isSelected[row]);
    return Object.assign(new Table({ size: 0 }), this, { rows });
  }

  watch(update) {
    this.#watchers.push(update);
    update();
  }

  select(rows) {
    this.rows = rows;
    for (const update of this.#watchers) update();
  }
}
