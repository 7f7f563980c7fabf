// A Table of the report: its columns, and what the host says of them.
import { Column, Columns } from "../../common/columns.js";
import { get } from "../address.js";
import { CallTree } from "./calls.js";
import { sequence } from "./rows.js";

/** @import { Packed } from "../../common/columns.js" */
/** @import { Period } from "./range.js" */

/**
 * @typedef {object} Counter
 * @property {string} name
 * @property {boolean} adds_up
 * @property {number | null} [overall] a metric's value over all the rows
 * @property {string} [parent]
 * @property {string} [description]
 */

/**
 * A column whose values are ranked by keys.
 * @typedef {object} Ranking
 * @property {string} title
 * @property {string} column
 * @property {{ name: string, columns: string[] }[]} [splits]
 * @property {Only} [only]
 */

/** @typedef {{ column: string, values: string[] }} Only the rows that something is of */

/**
 * One of the tables that a tool prints. kperf/internal/export/html/summaries.lua says what the parts mean.
 * @typedef {object} Summary
 * @property {string} title
 * @property {string} column
 * @property {string[]} by
 * @property {string[]} [sums]
 * @property {string} [having]
 * @property {Only} [only]
 * @property {boolean} [has_tail]
 * @property {boolean} [is_list]
 */

/**
 * A field of a struct, or a hole.
 * @typedef {object} Field
 * @property {string} field
 * @property {number} line
 * @property {number} offset
 * @property {number} size
 * @property {string} [type]
 * @property {{ data_field?: string, data_offset?: number }[]} [accessed_as] what the rows that touch it have
 */

/**
 * What kperf/internal/export/html/describe.lua writes.
 * @typedef {object} Description
 * @property {string} name
 * @property {boolean} lines
 * @property {boolean} stacks
 * @property {boolean} is_aggregation
 * @property {boolean} is_hits
 * @property {boolean} is_timed
 * @property {boolean} is_before
 * @property {boolean} is_after
 * @property {string} [counts] the column that says how many rows each stands for
 * @property {string[]} [weights]
 * @property {string[]} [facts]
 * @property {{ label: string, count: number, meaning: string, is_notable: boolean }[]} [quality]
 * @property {{ tree: Packed, rows: Packed }} [calls]
 * @property {{ tree: Packed, rows: Packed }} [inlined] the same with inlined functions
 * @property {{ funcs: string[], instructions: Packed, positions: Packed }} [code]
 * @property {Counter[]} [counters]
 * @property {string[]} [keys] what tells apart the counters' rows of one interval
 * @property {Ranking[]} [rankings]
 * @property {Summary[]} [summaries]
 * @property {{ name: string, fields: Field[] }[]} [layouts]
 */

export const STATES = ["running", "runnable", "sleeping"];

export class Table extends Columns {
  /** @type {Float64Array | undefined} */
  #ones;
  /** @type {Float64Array | undefined} */
  #states;
  /** @type {CallTree | undefined} */
  #inlined;
  /** @type {Period | undefined} */
  period;
  /** The time that its times are shown from. */
  origin = 0;

  /**
   * @param {Packed & Description} about
   * @param {Uint8Array} blob
   * @param {number} number from 1, which its views' keys in the address carry
   */
  constructor(about, blob, number) {
    super(about, blob);
    this.about = about;
    this.blob = blob;
    this.number = number;
    this.allRows = sequence(this.size);
    this.noun =
      this.has("period") || this.has("op") || this.isHeap
        ? "sample"
        : about.calls || about.rankings || about.summaries
          ? "event"
          : "row";
    if (!about.calls) return;
    const callOfRow = new Columns(about.calls.rows, blob).column("call");
    const calls = new Columns(about.calls.tree, blob);
    /** Its call tree by symbols. */
    this.tree = new CallTree(calls, callOfRow.values);
    for (const name of ["func", "module"].filter((name) => !this.has(name))) {
      this.columns.set(name, new Column(calls.column(name).entry, calls.size, blob, callOfRow));
    }
  }

  /** Its call tree as the reader wants it, for views that are made only where there is one. */
  get calls() {
    if (!this.tree) throw new Error(`"${this.about.name}" has no code addresses`);
    const { inlined } = this.about;
    if (!inlined || get("inlined") !== "1") return this.tree;
    this.#inlined ??= new CallTree(
      new Columns(inlined.tree, this.blob),
      new Columns(inlined.rows, this.blob).values("call"),
    );
    return this.#inlined;
  }

  /** The rows' lengths in time, if they have any. */
  get durations() {
    return this.hasNumber("dur") ? this.values("dur") : undefined;
  }

  /** Whether its rows are counted places in code, with their names, which a list of functions would only blur. */
  get isRanking() {
    const { counts, stacks, is_timed, columns = [] } = this.about;
    return Boolean(counts && !stacks && !is_timed && columns.some(({ name }) => /^(from_)?func$/.test(name)));
  }

  /** Whether its rows are the heap source's blocks. */
  get isHeap() {
    return this.has("freed") && ["time", "dur", "bytes", "blocks"].every((name) => this.hasNumber(name));
  }

  /** Whether its rows are a wall-clock profile's: each a stretch of one thread's time in one state. */
  get hasStates() {
    const isStretch = this.hasNumber("time") && this.hasNumber("dur") && this.hasNumber("tid");
    return Boolean(
      isStretch && this.columns.get("state")?.isText && !this.has("runqueue") && !this.about.counts,
    );
  }

  /** For each row, its index in STATES. Every kind of wait but that for a CPU is sleep. */
  get states() {
    const { labels, values } = this.column("state");
    const indexes = labels.map((label) => STATES.indexOf(STATES.includes(label) ? label : "sleeping"));
    this.#states ??= values.map((label) => indexes[label] ?? STATES.indexOf("sleeping"));
    return this.#states;
  }

  /**
   * What each row weighs by a column, or without one, how many rows it stands for.
   * @param {string} [name]
   */
  weights(name = this.about.counts) {
    if (name) return this.values(name);
    this.#ones ??= new Float64Array(this.size).fill(1);
    return this.#ones;
  }

  /**
   * What its stacks can be weighed by, the usual first: from a label to what `weights` takes.
   * Samples always go by their period, since at a fixed rate that varies.
   */
  get weighings() {
    /** @param {string} name */
    const label = (name) => (name === "period" ? `${this.noun}s` : name);
    /** @type {Map<string, string | undefined>} */
    const choices = new Map((this.about.weights ?? []).map((name) => [label(name), name]));
    if (!choices.has(label("period"))) choices.set(label("period"), undefined);
    // In grouped rows these may be keys, which only the host can add up.
    for (const name of this.about.counts ? ["sum"] : ["latency", "sum", "bytes"])
      if (this.hasNumber(name)) choices.set(name, name);
    return choices;
  }

  /**
   * The name and id of a row's thread or process.
   * @param {number} row
   * @param {string} [id] a column
   */
  taskName(row, id = "tid") {
    return ["comm", id].flatMap((name) => this.columns.get(name)?.text(row) ?? []).join(" ");
  }
}
