// Columns as host/formats/page_data.h packs them. Each is decoded when first used.
import { amount, integer, NOTHING } from "./format.js";

/**
 * @typedef {object} PackedColumn
 * @property {string} name
 * @property {string} type
 * @property {string} [unit]
 * @property {boolean} is_identifier
 * @property {boolean} has_buckets
 * @property {"varints" | "steps" | "doubles" | "words"} encoding
 * @property {[number, number]} values where they start and end in the blob
 * @property {[number, number]} texts
 */

/** @typedef {{ size: number, columns?: PackedColumn[] }} Packed */

const LABEL_DECODER = new TextDecoder("utf-8", { ignoreBOM: true });

/** @param {string} line zlib's format in base64 */
async function decompress(line) {
  const binary = atob(line);
  const compressed = new Uint8Array(binary.length);
  for (let i = 0; i < compressed.length; i++) compressed[i] = binary.charCodeAt(i);
  const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/**
 * The manifest and the blob that kperf/internal/export/web/blob.lua put in the element `#data`.
 * @returns {Promise<[any, Uint8Array]>}
 */
export async function loadData() {
  const element = /** @type {HTMLElement} */ (document.getElementById("data"));
  const pieces = await Promise.all((element.textContent ?? "").split("\n").map(decompress));
  const bytes = new Uint8Array(pieces.reduce((sum, piece) => sum + piece.length, 0));
  let filled = 0;
  for (const piece of pieces) {
    bytes.set(piece, filled);
    filled += piece.length;
  }
  const size = Number(element.dataset.manifestSize);
  return [JSON.parse(new TextDecoder().decode(bytes.subarray(0, size))), bytes.subarray(size)];
}

/**
 * @param {Uint8Array} bytes
 * @param {number} size
 * @param {boolean} areSteps
 */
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

export class Column {
  /** @type {Float64Array | undefined} */
  #values;
  /** @type {string[] | undefined} */
  #labels;
  /** @type {BigInt64Array | BigUint64Array | undefined} */
  #words;
  /** @type {ArrayLike<unknown> | undefined} */
  #keys;

  /**
   * @param {PackedColumn} entry
   * @param {number} size
   * @param {Uint8Array} blob
   * @param {Column} [index] for each row, the row of the packed values that it has
   */
  constructor(entry, size, blob, index) {
    this.entry = entry;
    this.size = size;
    this.blob = blob;
    this.index = index;
    this.name = entry.name;
    this.unit = entry.unit;
    this.isText = entry.type === "text" || entry.type === "stack";
  }

  get labels() {
    this.#labels ??= LABEL_DECODER.decode(this.blob.subarray(...this.entry.texts)).split("\n");
    return this.#labels;
  }

  /**
   * A number for each row, NaN where there is none. That of a string is its index in `labels`.
   * @returns {Float64Array}
   */
  get values() {
    if (!this.#values) {
      const values = this.#decode();
      this.#values = this.index ? this.index.values.map((row) => values[row]) : values;
    }
    return this.#values;
  }

  /**
   * What rows are told apart by. A number would merge the kernel's addresses, which need all 64 bits,
   * and keep apart stacks that differ only in places within their functions.
   * @returns {ArrayLike<unknown>}
   */
  get keys() {
    if (this.entry.type !== "stack" && this.entry.encoding !== "words") return this.values;
    this.#keys ??= Array.from(this.values, (_, row) => this.key(row));
    return this.#keys;
  }

  /**
   * A row's exact value, as a filter in the address has it.
   * @param {number} row
   */
  key(row) {
    const value = this.values[row];
    if (this.isText || this.entry.type === "address" || Number.isNaN(value)) return this.text(row);
    return String(this.entry.encoding === "words" ? this.#word(row) : value);
  }

  /** @param {number} row */
  #word(row) {
    const [start] = this.entry.values;
    const Words = this.entry.type === "int64" ? BigInt64Array : BigUint64Array;
    this.#words ??= new Words(this.blob.slice(start, start + 8 * this.size).buffer);
    return this.#words[row];
  }

  /** @returns {Float64Array} */
  #decode() {
    const { size } = this;
    const { encoding, values } = this.entry;
    const bytes = this.blob.subarray(...values);
    if (encoding === "doubles") return new Float64Array(bytes.slice().buffer);
    if (encoding !== "words") return decodeVarints(bytes, size, encoding === "steps");
    return new Float64Array(size).map((_, row) => (bytes[8 * size + row] ? NaN : Number(this.#word(row))));
  }

  /**
   * @param {number} row
   * @returns {string}
   */
  text(row) {
    const { type, encoding, is_identifier } = this.entry;
    const value = this.values[row];
    if (Number.isNaN(value)) return NOTHING;
    if (this.isText) return this.labels[value];
    if (type === "boolean") return value ? "yes" : "no";
    const exact = encoding === "words" ? this.#word(row) : value;
    if (type === "address") return `0x${exact.toString(16)}`;
    if (is_identifier) return String(exact);
    return encoding === "words" && !this.unit ? integer(exact) : amount(value, this.unit);
  }
}

/** Columns by name. */
export class Columns {
  /**
   * @param {Packed} packed
   * @param {Uint8Array} blob
   */
  constructor(packed, blob) {
    this.size = packed.size;
    this.columns = new Map(
      (packed.columns ?? []).map((entry) => [entry.name, new Column(entry, packed.size, blob)]),
    );
  }

  /** @param {string} name */
  has(name) {
    return this.columns.has(name);
  }

  /** @param {string} name */
  hasNumber(name) {
    return this.columns.get(name)?.isText === false;
  }

  /** @param {string} name */
  column(name) {
    const column = this.columns.get(name);
    if (!column) throw new Error(`no column "${name}"`);
    return column;
  }

  /** @param {string} name */
  values(name) {
    return this.column(name).values;
  }
}
