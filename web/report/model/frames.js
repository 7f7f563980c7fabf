// The frames of a flame graph. They are worked out only as they become wide enough to see.
import { groupRows, sumRows } from "./rows.js";
import { STATES } from "./table.js";

/** @import { FrameFacts } from "../../common/colors.js" */
/** @import { CallTree, Leaves } from "./calls.js" */
/** @import { Rows } from "./rows.js" */
/** @import { Selection } from "./selection.js" */

/**
 * Some stacks of one side of a graph, as far as they go on beyond a frame.
 * @typedef {object} Part
 * @property {number} side
 * @property {(frame: Frame) => void} expand adds them to the frame's children
 * @property {(nearest: Uint32Array) => boolean} hasMatch by a CallTree's `nearestMatches`
 */

/** @typedef {{ weight?: string, inverted: boolean, folded: boolean, byThread: boolean, byState: boolean }} Shape */
/** @typedef {{ side: number, tree: CallTree, leaves: Leaves, folded: boolean }} Walk */
/** @typedef {(rows: Rows) => { name: string, facts: FrameFacts, rows: Rows }[]} Grouping */

/** A box of a flame graph. `weight` and `count` have a sum for each side of a comparison. */
export class Frame {
  /** @type {Frame[] | undefined} */
  #children;
  /** @type {Map<string, Frame> | undefined} */
  #byName;
  /** @type {Part[]} */
  #parts = [];
  weight = [0, 0];
  count = [0, 0];

  /**
   * @param {string} name
   * @param {Frame | undefined} parent
   * @param {FrameFacts} facts
   */
  constructor(name, parent, facts) {
    this.name = name;
    this.parent = parent;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    /** @type {FrameFacts} */
    this.facts = facts;
    facts.state ??= parent?.facts.state;
  }

  /**
   * @param {Part} part
   * @param {number} weight
   * @param {number} count
   */
  add(part, weight, count) {
    this.#parts.push(part);
    this.weight[part.side] += weight;
    this.count[part.side] += count;
  }

  /**
   * @param {string} name
   * @param {FrameFacts} facts
   */
  child(name, facts) {
    this.#byName ??= new Map();
    const child = this.#byName.get(name) ?? new Frame(name, this, facts);
    this.#byName.set(name, child);
    return child;
  }

  /**
   * Adds a part to the child for `call`, or with recursion folded, to this frame if it is that.
   * @param {Walk} walk
   * @param {number} call
   * @param {Part} part
   * @param {{ weight: number, count: number }} sums
   */
  addCall({ tree, folded }, call, part, { weight, count }) {
    const name = tree.name(call);
    if (folded && name === this.name && !this.facts.isGroup) part.expand(this);
    else
      this.child(name, { module: tree.moduleName(call), kernel: tree.kernel[call] }).add(part, weight, count);
  }

  get children() {
    if (!this.#children) {
      for (const part of this.#parts) part.expand(this);
      this.#children = [...(this.#byName?.values() ?? [])];
    }
    return this.#children;
  }

  /** The names that lead to it from the root. */
  get path() {
    const names = [];
    for (let /** @type {Frame} */ frame = this; frame.parent; frame = frame.parent) names.push(frame.name);
    return names.reverse();
  }

  /**
   * Whether a frame beyond it matches, found without working those out.
   * @param {Uint32Array[]} nearest for each side
   */
  leadsToMatch(nearest) {
    return this.#parts.some((part) => part.hasMatch(nearest[part.side]));
  }
}

/**
 * The leaves `from` to `to` of `leaves.calls`, which all lie under `call`.
 * @param {Walk} walk
 * @param {number} call
 * @param {number} from
 * @param {number} to
 * @returns {Part}
 */
function calleesPart(walk, call, from, to) {
  const { calls, weight, count } = walk.leaves;
  const { end } = walk.tree;
  return {
    side: walk.side,
    hasMatch: (nearest) => calls.subarray(from, to).some((leaf) => nearest[leaf] > call),
    expand(frame) {
      let at = calls[from] === call ? from + 1 : from;
      for (let child = call + 1; at < to; child = end[child]) {
        const first = at;
        let [weights, counts] = [0, 0];
        for (const stop = end[child]; at < to && calls[at] < stop; at++) {
          weights += weight[calls[at]];
          counts += count[calls[at]];
        }
        if (at > first)
          frame.addCall(walk, child, calleesPart(walk, child, first, at), { weight: weights, count: counts });
      }
    },
  };
}

/**
 * The leaves `calls`, each followed outwards as far as its call in `reached`.
 * @param {Walk} walk
 * @param {Rows} calls
 * @param {Rows} reached
 * @returns {Part}
 */
function callersPart(walk, calls, reached) {
  const { tree, leaves } = walk;
  return {
    side: walk.side,
    hasMatch: (nearest) => reached.some((call) => nearest[call] > 0),
    expand(frame) {
      /** @type {Map<number, { call: number, calls: number[], reached: number[], weight: number, count: number }>} */
      const groups = new Map();
      for (let i = 0; i < calls.length; i++) {
        const call = reached[i];
        if (call === 0) continue;
        let group = groups.get(tree.func[call]);
        if (!group) {
          group = { call, calls: [], reached: [], weight: 0, count: 0 };
          groups.set(tree.func[call], group);
        }
        group.calls.push(calls[i]);
        group.reached.push(tree.parent[call]);
        group.weight += leaves.weight[calls[i]];
        group.count += leaves.count[calls[i]];
      }
      for (const group of groups.values())
        frame.addCall(walk, group.call, callersPart(walk, group.calls, group.reached), group);
    },
  };
}

/**
 * Some selected rows: split by each of `groupings` in turn, and then by their stacks.
 * @param {number} side
 * @param {Selection} selection
 * @param {Rows} rows
 * @param {Shape} shape
 * @param {Grouping[]} groupings
 * @returns {Part}
 */
function rowsPart(side, selection, rows, shape, [grouping, ...others]) {
  const tree = selection.table.calls;
  const [weights, counts] = [selection.weights(shape.weight), selection.weights()];
  return {
    side,
    hasMatch: (nearest) => rows.some((row) => nearest[tree.callOfRow[row]] > 0),
    expand(frame) {
      if (!grouping) {
        const leaves =
          rows === selection.rows ? selection.leaves(shape.weight) : tree.leaves(rows, weights, counts);
        const [walk, { calls }] = [{ side, tree, leaves, folded: shape.folded }, leaves];
        (shape.inverted ? callersPart(walk, calls, calls) : calleesPart(walk, 0, 0, calls.length)).expand(
          frame,
        );
        return;
      }
      for (const group of grouping(rows)) {
        const part = rowsPart(side, selection, group.rows, shape, others);
        frame
          .child(group.name, group.facts)
          .add(part, sumRows(group.rows, weights) || 0, sumRows(group.rows, counts));
      }
    },
  };
}

/**
 * The root of the graph of one selection, or of two that are compared.
 * @param {Selection[]} sides
 * @param {Shape} shape
 */
export function rootFrame(sides, shape) {
  const root = new Frame("all", undefined, { isGroup: true });
  // Two runs share no thread ids, so their threads go by name alone.
  const isByName = sides.some(({ table }) => table !== sides[0].table || !table.has("tid"));
  sides.forEach((selection, side) => {
    const { table } = selection;
    const key = isByName && table.has("comm") ? "comm" : "tid";
    /** @type {Grouping} */
    const threads = (all) =>
      Array.from(groupRows(all, table.values(key)).values(), (rows) => {
        const last = rows[rows.length - 1];
        return {
          name: key === "tid" ? table.taskName(last) : table.column(key).text(last),
          facts: { isGroup: true },
          rows,
        };
      });
    /** @type {Grouping} */
    const states = (all) =>
      Array.from(groupRows(all, table.states), ([index, rows]) => ({
        name: STATES[index],
        facts: { isGroup: true, state: STATES[index] },
        rows,
      }));
    const groupings = [...(shape.byThread ? [threads] : []), ...(shape.byState ? [states] : [])];
    root.add(
      rowsPart(side, selection, selection.rows, shape, groupings),
      selection.total(shape.weight),
      selection.total(),
    );
  });
  return root;
}
