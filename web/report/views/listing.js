// The source lines and the instructions of a function, each with its share of that function.
import { Columns } from "../../common/columns.js";
import { h } from "../../common/dom.js";
import { NOTHING, percent } from "../../common/format.js";
import { groupRows, keepRows, splitRows, sumRows } from "../model/rows.js";
import { note } from "../widgets/controls.js";

/** @import { Content } from "../../common/dom.js" */
/** @import { FunctionTotal } from "../model/calls.js" */
/** @import { Rows } from "../model/rows.js" */
/** @import { Selection } from "../model/selection.js" */
/** @import { Table } from "../model/table.js" */

/** @typedef {Map<string, Record<number, string>> | undefined} Sources by file and line, if the page holds any */
/** @typedef {(rows: Rows) => number} ShareOf */

const CONTEXT_LINES = 3;
const MOST_LINES = 2000;

/**
 * The heaviest lines, each between its neighbours.
 * @param {Map<number, number>} shares by line
 * @param {(line: number) => boolean} hasText
 * @param {(line: number) => Content[]} cellsOf its place and its text
 */
function heatTable(shares, hasText, cellsOf) {
  const heaviest = [...shares].sort((a, b) => b[1] - a[1]).slice(0, MOST_LINES);
  const shown = new Set();
  for (const [line] of heaviest) {
    for (let near = line - CONTEXT_LINES; near <= line + CONTEXT_LINES; near++)
      if (near === line || hasText(near)) shown.add(near);
  }
  const [[hottest, most]] = heaviest;
  const rows = [...shown]
    .sort((a, b) => a - b)
    .map((line, index) => {
      const share = shares.get(line);
      const classes = [
        line === hottest && "hottest",
        hasText(line) && index > 0 && !shown.has(line - 1) && "gap",
      ];
      const attributes = {
        class: classes.filter(Boolean).join(" "),
        style: `--heat: ${(share ?? 0) / most || 0}`,
      };
      return h(
        "tr",
        attributes,
        [share !== undefined && percent(share), ...cellsOf(line)].map((cell) => h("td", {}, cell)),
      );
    });
  return h("table", {}, h("tbody", {}, rows));
}

/**
 * Code that was inlined is listed under its own name and lines.
 * @param {Table} table
 * @param {Rows} rows
 * @param {ShareOf} shareOf
 * @param {string} func
 * @param {Sources} sources
 */
function lineListing(table, rows, shareOf, func, sources) {
  const [file, inlined] = [table.column("file"), table.column("inline_func")];
  const parts = splitRows(rows, [file, inlined]);
  const ranked = parts.map((rows) => ({ rows, share: shareOf(rows) })).sort((a, b) => b.share - a.share);
  return ranked.slice(0, 100).map(({ rows, share }) => {
    if (Number.isNaN(file.values[rows[0]])) {
      const part = parts.length > 1 ? `${percent(share)} of it` : "It";
      return note(`${part} has no line information. Build with -g, or install its debug files.`);
    }
    const [path, name] = [file.text(rows[0]), inlined.text(rows[0])];
    const text = sources?.get(path) ?? {};
    const shares = new Map(
      Array.from(groupRows(rows, table.values("line")), ([line, rows]) => [line || 0, shareOf(rows)]),
    );
    const remarks = [
      name !== func && name !== NOTHING && `inlined ${name}, ${percent(share)}`,
      !sources?.has(path) && (sources ? "no source text" : "save with --source for its text"),
    ];
    return [
      h(
        "h4",
        { title: path },
        path.split("/").slice(-2).join("/"),
        remarks.map((remark) => remark && h("small", {}, remark)),
      ),
      heatTable(
        shares,
        (line) => line in text,
        (line) => [line > 0 ? String(line) : NOTHING, text[line]],
      ),
    ];
  });
}

/** @type {Map<Table, { instructions: Columns, positionOfRow: Float64Array }>} */
const disassemblies = new Map();

/**
 * The host gives a position among the instructions for each row that is in one of `funcs`.
 * @param {Table} table
 * @param {NonNullable<Table["about"]["code"]>} code
 */
function disassemblyOf(table, code) {
  const known = disassemblies.get(table);
  if (known) return known;
  const { callOfRow, func, funcs } = table.tree ?? table.calls;
  const isListed = funcs.map((name) => code.funcs.includes(name));
  const positions = new Columns(code.positions, table.blob).values("position");
  const positionOfRow = new Float64Array(table.size).fill(NaN);
  const rows = keepRows(table.allRows, (row) => isListed[func[callOfRow[row]]]);
  // A position among other rows would blame the wrong instruction.
  if (rows.length === positions.length)
    for (let i = 0; i < rows.length; i++) positionOfRow[rows[i]] = positions[i] - 1;
  const disassembly = { instructions: new Columns(code.instructions, table.blob), positionOfRow };
  disassemblies.set(table, disassembly);
  return disassembly;
}

/**
 * @param {Table} table
 * @param {Rows} rows
 * @param {ShareOf} shareOf
 */
function instructionListing(table, rows, shareOf) {
  const [{ code }, symbol] = [table.about, table.column("func")];
  // An inlined function lies in each of the symbols that it was inlined into.
  const funcs = new Set(Array.from(groupRows(rows, symbol.values).values(), ([row]) => symbol.text(row)));
  if (!code?.funcs.some((name) => funcs.has(name)))
    return note("The page holds the instructions of the heaviest functions only.");
  const { instructions, positionOfRow } = disassemblyOf(table, code);
  const [ip, instruction, owner] = ["address", "instruction", "func"].map((name) =>
    instructions.column(name),
  );
  /** @param {number} position */
  const hasText = (position) => instruction.values[position] >= 0 && funcs.has(owner.text(position));
  const groups = [...groupRows(rows, positionOfRow)].filter(([position]) => hasText(position));
  if (groups.length === 0)
    return note("Its code could not be read, as that of the kernel or of a JIT cannot.");
  const shares = new Map(groups.map(([position, rows]) => [position, shareOf(rows)]));
  return heatTable(shares, hasText, (position) => [ip.text(position), instruction.text(position)]);
}

/**
 * @param {string} kind "lines" or "instructions"
 * @param {Selection} selection
 * @param {string | undefined} weight
 * @param {FunctionTotal} func
 * @param {Sources} sources
 */
export function codeListing(kind, selection, weight, func, sources) {
  const { table } = selection;
  const { id, callOfRow } = table.calls;
  const rows = keepRows(selection.rows, (row) => id[callOfRow[row]] === func.id);
  if (rows.length === 0) return note("All of its share lies in the functions that it calls.");
  const weights = selection.weights(weight);
  const total = sumRows(rows, weights);
  /** @type {ShareOf} */
  const shareOf = (some) => sumRows(some, weights) / total;
  return kind === "lines"
    ? lineListing(table, rows, shareOf, func.name, sources)
    : instructionListing(table, rows, shareOf);
}
