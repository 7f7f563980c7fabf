// A Table's stacks merged by name, and what its functions add up to.

/** @import { Columns } from "../../common/columns.js" */
/** @import { Rows } from "./rows.js" */

/**
 * @typedef {object} Leaves
 * @property {Uint32Array} calls those that some rows end in, in order
 * @property {Float64Array} weight for each call, of the rows that end in it
 * @property {Float64Array} count
 * @property {Float64Array} [below] for each call, the weight with that of its descendants
 */

/**
 * @typedef {object} FunctionTotal
 * @property {number} id
 * @property {string} name
 * @property {string} module
 * @property {number} self a share
 * @property {number} total a share, with recursion counted once
 * @property {number} count
 */

/** The calls of one Table in preorder, so that call c's descendants are those up to `end[c]`. */
export class CallTree {
  /**
   * @param {Columns} columns
   * @param {Float64Array} callOfRow
   */
  constructor(columns, callOfRow) {
    const { size } = columns;
    this.size = size;
    this.callOfRow = new Uint32Array(callOfRow);
    this.kernel = columns.values("kernel");
    this.func = new Uint32Array(columns.values("func"));
    this.funcs = columns.column("func").labels;
    this.module = new Uint32Array(columns.values("module"));
    this.modules = columns.column("module").labels;
    this.parent = new Uint32Array(size);
    this.end = new Uint32Array(size);
    /** For each call, a number from 0 for its function and module. */
    this.id = new Uint32Array(size);
    /** @type {number[]} For each of those numbers, its first call. */
    this.firstCalls = [];
    this.#link(columns.values("depth"));
    this.#identify();
  }

  /** @param {Float64Array} depth */
  #link(depth) {
    const { size, parent, end } = this;
    const latest = [0];
    for (let call = 1; call < size; call++) {
      latest[depth[call]] = call;
      parent[call] = latest[depth[call] - 1];
    }
    for (let call = size - 1; call >= 0; call--) {
      end[call] ||= call + 1;
      end[parent[call]] ||= end[call];
    }
  }

  #identify() {
    const { size, func, module, id, firstCalls } = this;
    /** @type {number[][]} Nearly every name is in one module alone. */
    const idsOfName = this.funcs.map(() => []);
    for (let call = 1; call < size; call++) {
      const ids = idsOfName[func[call]];
      let at = 0;
      while (at < ids.length && module[firstCalls[ids[at]]] !== module[call]) at++;
      if (at === ids.length) ids.push(firstCalls.push(call) - 1);
      id[call] = ids[at];
    }
  }

  /** @param {number} call */
  name(call) {
    return this.funcs[this.func[call]];
  }

  /** @param {number} call */
  moduleName(call) {
    return this.modules[this.module[call]];
  }

  /**
   * The calls from a row's innermost outwards.
   * @param {number} row
   */
  stackOf(row) {
    const calls = [];
    for (let call = this.callOfRow[row]; call; call = this.parent[call]) calls.push(call);
    return calls;
  }

  /**
   * @param {Rows} rows
   * @param {Float64Array} weights
   * @param {Float64Array} counts
   * @returns {Leaves}
   */
  leaves(rows, weights, counts) {
    const { size, callOfRow } = this;
    const [weight, count, calls] = [new Float64Array(size), new Float64Array(size), new Uint32Array(size)];
    for (let i = 0; i < rows.length; i++) {
      const row = rows[i];
      weight[callOfRow[row]] += weights[row] || 0;
      count[callOfRow[row]] += counts[row] || 0;
    }
    let found = 0;
    for (let call = 0; call < size; call++) if (count[call] > 0) calls[found++] = call;
    return { calls: calls.subarray(0, found), weight, count };
  }

  /**
   * For each call, the innermost one of its stack whose function matches, or 0.
   * @param {(name: string) => boolean} matches
   */
  nearestMatches(matches) {
    const { size, func, parent } = this;
    const [isMatch, nearest] = [this.funcs.map(matches), new Uint32Array(size)];
    for (let call = 1; call < size; call++)
      nearest[call] = isMatch[func[call]] ? call : nearest[parent[call]];
    return nearest;
  }

  /** @param {Leaves} leaves */
  #below(leaves) {
    if (leaves.below) return leaves.below;
    const [below, parent] = [leaves.weight.slice(), this.parent];
    for (let call = this.size - 1; call > 0; call--) below[parent[call]] += below[call];
    leaves.below = below;
    return below;
  }

  /**
   * Adds up calls under the function that `idOf` gives for each, if it gives one. A stack counts
   * once in a function's total, however often it has that.
   * @param {Leaves} leaves
   * @param {(call: number) => number} idOf -1 for none
   * @returns {FunctionTotal[]}
   */
  #totals(leaves, idOf) {
    const { size, end, firstCalls } = this;
    const [{ weight, count }, below] = [leaves, this.#below(leaves)];
    const [selves, totals, counts, covered] = [0, 1, 2, 3].map(() => new Float64Array(firstCalls.length));
    for (let call = 1; call < size; call++) {
      const id = below[call] || count[call] ? idOf(call) : -1;
      if (id < 0) continue;
      selves[id] += weight[call];
      counts[id] += count[call];
      if (call < covered[id]) continue;
      totals[id] += below[call];
      covered[id] = end[call];
    }
    const found = [];
    for (let id = 0; id < firstCalls.length; id++) {
      if (!covered[id]) continue;
      const [name, module] = [this.name(firstCalls[id]), this.moduleName(firstCalls[id])];
      found.push({
        id,
        name,
        module,
        self: selves[id] / below[0],
        total: totals[id] / below[0],
        count: counts[id],
      });
    }
    return found;
  }

  /**
   * Each function, the one with the largest share of its own first.
   * @param {Leaves} leaves
   */
  functions(leaves) {
    const { id } = this;
    return this.#totals(leaves, (call) => id[call]).sort((a, b) => b.self - a.self || b.total - a.total);
  }

  /**
   * The direct callers and callees of a function, each with the `total` of the stacks that have that call.
   * @param {Leaves} leaves
   * @param {number} wanted the function's id
   */
  neighbours(leaves, wanted) {
    const { id, parent } = this;
    const callers = this.#totals(leaves, (call) =>
      id[call] === wanted && parent[call] ? id[parent[call]] : -1,
    );
    const callees = this.#totals(leaves, (call) =>
      parent[call] && id[parent[call]] === wanted ? id[call] : -1,
    );
    return [callers, callees].map((list) => list.sort((a, b) => b.total - a.total));
  }
}
