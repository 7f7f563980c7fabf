// Stacks merged by name. A graph's nodes are worked out only as they become wide enough to see.

// The calls of one Table in preorder, so that call c's descendants are those up to `end[c]`.
class CallTree {
  constructor(columns, callOfRow) {
    const depth = columns.get("depth").values;
    this.size = depth.length;
    this.callOfRow = callOfRow;
    this.kernel = columns.get("kernel").values;
    [this.func, this.funcs] = [columns.get("func").values, columns.get("func").labels];
    [this.module, this.modules] = [columns.get("module").values, columns.get("module").labels];
    this.parent = new Uint32Array(this.size);
    this.end = new Uint32Array(this.size);
    const latest = [0];
    for (let call = 1; call < this.size; call++) {
      latest[depth[call]] = call;
      this.parent[call] = latest[depth[call] - 1];
    }
    for (let call = this.size - 1; call >= 0; call--) {
      this.end[call] ||= call + 1;
      this.end[this.parent[call]] ||= this.end[call];
    }
  }

  name(call) {
    return this.funcs[this.func[call]];
  }

  // The functions from a row's innermost outwards.
  stackOf(row) {
    const names = [];
    for (let call = this.callOfRow[row]; call; call = this.parent[call]) names.push(this.name(call));
    return names;
  }

  // The calls that `rows` end in, in order, with what ends in each.
  leaves(rows, weights, tallies) {
    const weight = new Float64Array(this.size);
    const count = new Float64Array(this.size);
    for (let i = 0; i < rows.length; i++) {
      const row = rows[i];
      weight[this.callOfRow[row]] += weights[row] || 0;
      count[this.callOfRow[row]] += tallies[row] || 0;
    }
    return { calls: keepRows(sequence(this.size), (call) => count[call] > 0), weight, count };
  }

  // The weight of the leaves that have a matching function anywhere on their stack.
  matchedWeight(leaves, matches) {
    const hit = this.funcs.map(matches);
    const inside = new Uint8Array(this.size);
    let sum = 0;
    for (let call = 1; call < this.size; call++) {
      inside[call] = inside[this.parent[call]] || hit[this.func[call]];
      if (inside[call]) sum += leaves.weight[call];
    }
    return sum;
  }
}

// A box of a flame graph. `weight` and `count` have a sum for each side of a comparison. Its
// `parts` are what it is made of: each has a `side`, and `expand(node)` adds to the node's children.
class FlameNode {
  #children;
  #byName;
  weight = [0, 0];
  count = [0, 0];
  parts = [];

  constructor(name, parent, facts) {
    Object.assign(this, { name, parent, depth: parent ? parent.depth + 1 : 0, facts });
  }

  add(part, weight, count) {
    this.parts.push(part);
    this.weight[part.side] += weight;
    this.count[part.side] += count;
  }

  child(name, facts) {
    if (!this.#byName.has(name)) this.#byName.set(name, new FlameNode(name, this, facts));
    return this.#byName.get(name);
  }

  childFor(tree, call) {
    return this.child(tree.name(call), {
      module: tree.modules[tree.module[call]],
      kernel: tree.kernel[call],
    });
  }

  get children() {
    if (!this.#children) {
      this.#byName = new Map();
      for (const part of this.parts) part.expand(this);
      this.#children = [...this.#byName.values()];
      this.parts = this.#byName = null;
    }
    return this.#children;
  }
}

// The leaves `from` to `to` of `leaves.calls`, which all lie under `call`.
function calleesPart(side, tree, leaves, call, from, to) {
  const { calls, weight, count } = leaves;
  function expand(node) {
    let at = from + (calls[from] === call);
    for (let child = call + 1; at < to; child = tree.end[child]) {
      const first = at;
      let weights = 0;
      let counts = 0;
      for (const end = tree.end[child]; at < to && calls[at] < end; at++) {
        weights += weight[calls[at]];
        counts += count[calls[at]];
      }
      if (at > first)
        node.childFor(tree, child).add(calleesPart(side, tree, leaves, child, first, at), weights, counts);
    }
  }
  return { side, expand };
}

// The leaves `calls`, each followed outwards as far as its call in `reached`.
function callersPart(side, tree, leaves, calls, reached) {
  function expand(node) {
    const groups = new Map();
    for (let i = 0; i < calls.length; i++) {
      const call = reached[i];
      if (call === 0) continue;
      let group = groups.get(tree.func[call]);
      if (!group)
        groups.set(tree.func[call], (group = { call, calls: [], reached: [], weight: 0, count: 0 }));
      group.calls.push(calls[i]);
      group.reached.push(tree.parent[call]);
      group.weight += leaves.weight[calls[i]];
      group.count += leaves.count[calls[i]];
    }
    for (const group of groups.values()) {
      const part = callersPart(side, tree, leaves, group.calls, group.reached);
      node.childFor(tree, group.call).add(part, group.weight, group.count);
    }
  }
  return { side, expand };
}

function rowsPart(side, table, rows, weights, inverted) {
  function expand(node) {
    const { tree } = table;
    const leaves = tree.leaves(rows, weights, table.tallies);
    const { calls } = leaves;
    if (inverted) callersPart(side, tree, leaves, calls, calls).expand(node);
    else calleesPart(side, tree, leaves, 0, 0, calls.length).expand(node);
  }
  return { side, expand };
}

// Two runs share no thread ids, so a comparison goes by threads' names alone.
function threadsPart(side, table, weights, inverted, byName) {
  const comm = table.columns.get("comm");
  const tid = byName && comm ? undefined : table.columns.get("tid");
  function expand(node) {
    for (const rows of groupRows(table.rows, (tid ?? comm).values).values()) {
      const name = [comm, tid].flatMap((column) => column?.text(rows.at(-1)) ?? []).join(" ");
      const part = rowsPart(side, table, rows, weights, inverted);
      node.child(name, { thread: true }).add(part, sumRows(rows, weights) || 0, sumRows(rows, table.tallies));
    }
  }
  return { side, expand };
}

// The root of the graph of one Table's selected rows, or of two.
function flameRoot(tables, { weight, inverted, byThread }) {
  const root = new FlameNode("all", null, { thread: true });
  tables.forEach((table, side) => {
    const weights = table.weighing(weight);
    const part = byThread
      ? threadsPart(side, table, weights, inverted, tables.length > 1)
      : rowsPart(side, table, table.rows, weights, inverted);
    root.add(part, sumRows(table.rows, weights) || 0, sumRows(table.rows, table.tallies));
  });
  return root;
}
