// Zoom, search and keys for a flame graph in SVG. The file draws its widest frames, so that it
// reads as a plain image; this draws them anew from the whole call tree, which lies packed in it.

import { frameColor } from "../common/colors.js";
import { Columns, loadData } from "../common/columns.js";
import { fill, svg } from "../common/dom.js";
import { amount, plural, shortened } from "../common/format.js";
import { matcher } from "../common/matcher.js";

/**
 * @typedef {object} Manifest
 * @property {import("../common/columns.js").Packed} calls `func module depth kernel count weight`, in preorder
 * @property {string} noun
 * @property {string} [unit] of the weights
 * @property {boolean} is_pruned whether the thinnest calls were left out
 * @property {number} root_y
 * @property {number} row_step from a frame to its callees, in pixels down
 */

/**
 * @typedef {object} Call
 * @property {string} name
 * @property {string} module of a runtime's frame
 * @property {number} depth
 * @property {number} kernel
 * @property {number} count
 * @property {number} weight
 * @property {number} start the weight to its left
 * @property {Call} [parent]
 * @property {Call[]} children
 */

const CHARACTER_WIDTH = 7.3;
const LEAST_PIXELS = 0.5;
const MARK_PIXELS = 2;

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {Columns} columns */
function readCalls(columns) {
  const [depths, kernel, counts, weights] = ["depth", "kernel", "count", "weight"].map((name) =>
    columns.values(name),
  );
  /** @type {Call[]} */
  const latest = [];
  return Array.from(depths, (depth, row) => {
    const parent = latest[depth - 1];
    const elder = parent?.children.at(-1);
    const name = parent ? columns.column("func").text(row) : "all";
    const start = elder ? elder.start + elder.weight : (parent?.start ?? 0);
    latest[depth] = {
      name,
      module: columns.column("module").text(row),
      depth,
      kernel: kernel[row],
      count: counts[row],
      weight: weights[row],
      start,
      parent,
      children: [],
    };
    parent?.children.push(latest[depth]);
    return latest[depth];
  });
}

class Graph {
  /** @type {Map<Call, Element>} */
  #drawn = new Map();
  /** @type {Set<Call>} */
  #matches = new Set();
  /** @type {Set<Call>} Those that match or lead to one that does. */
  #leads = new Set();
  /** @type {Call[]} The outermost matches, the widest first. */
  #found = [];

  /**
   * @param {Manifest} manifest
   * @param {Call[]} calls
   */
  constructor(manifest, calls) {
    this.manifest = manifest;
    this.calls = calls;
    this.root = calls[0];
    this.zoomed = this.root;
    this.pointed = this.root;
    this.dark = matchMedia("(prefers-color-scheme: dark)");
  }

  /** @param {Call} call */
  #figures({ weight, count }) {
    const { noun, unit } = this.manifest;
    const share = `${((100 * weight) / this.root.weight).toFixed(2)}%`;
    return [share, plural(count, noun), ...(unit ? [amount(weight, unit)] : [])].join(", ");
  }

  /**
   * @param {Call} call
   * @param {number} x
   * @param {number} width
   * @param {string | false} kind
   */
  #drawFrame(call, x, width, kind) {
    const y = this.manifest.root_y + call.depth * this.manifest.row_step;
    const facts = { kernel: call.kernel, module: call.module, isGroup: !call.parent };
    const color = frameColor(call.name, facts, this.dark.matches);
    const label = shortened(call.name, Math.floor((width - 6) / CHARACTER_WIDTH));
    const frame = svg(
      "g",
      { class: kind, onclick: () => this.zoom(call), onmouseenter: () => this.point(call) },
      svg("title", {}, `${call.name}\n${this.#figures(call)}`),
      svg("rect", {
        class: "themed",
        x,
        y,
        width,
        height: Math.abs(this.manifest.row_step) - 1,
        fill: color,
      }),
      label && svg("text", { x: x + 3, y: y + 13 }, label),
    );
    this.#drawn.set(call, frame);
  }

  draw() {
    const { zoomed } = this;
    const pixels = /** @type {SVGSVGElement} */ (document.querySelector("#frames")).width.baseVal.value;
    const scale = pixels / zoomed.weight;
    this.#drawn.clear();
    for (let call = zoomed.parent; call; call = call.parent) this.#drawFrame(call, 0, pixels, "caller");
    const pending = [zoomed];
    for (const call of pending) {
      const [x, width] = [(call.start - zoomed.start) * scale, call.weight * scale];
      if (width >= LEAST_PIXELS) {
        this.#drawFrame(call, x, width, this.#matches.has(call) && "match");
        for (const child of call.children) pending.push(child);
      } else if (this.#leads.has(call)) {
        this.#drawFrame(call, x, MARK_PIXELS, "match");
      }
    }
    fill(byId("frames"), [...this.#drawn.values()]);
    this.#drawn.get(this.pointed)?.classList.add("pointed");
    if (zoomed === this.root && document.activeElement === byId("reset")) byId("frames").focus();
    byId("reset").hidden = zoomed === this.root;
  }

  /** @param {Call} call */
  point(call) {
    this.#drawn.get(this.pointed)?.classList.remove("pointed");
    this.#drawn.get(call)?.classList.add("pointed");
    this.pointed = call;
    byId("details").textContent = `${this.#figures(call)}: ${call.name}`;
  }

  /** @param {Call} call */
  zoom(call) {
    this.zoomed = call;
    this.draw();
    this.point(call);
  }

  /** @param {string} query */
  search(query) {
    const matches = matcher(
      query,
      this.calls.map(({ name }) => name),
    );
    this.#matches = new Set(query ? this.calls.filter((call) => call.parent && matches(call.name)) : []);
    this.#leads.clear();
    this.#found = [];
    for (const match of this.#matches) {
      let isOutermost = true;
      this.#leads.add(match);
      for (let call = match.parent; call; call = call.parent) {
        this.#leads.add(call);
        isOutermost &&= !this.#matches.has(call);
      }
      if (isOutermost) this.#found.push(match);
    }
    this.#found.sort((a, b) => b.weight - a.weight);
    const share = this.#found.reduce((sum, { weight }) => sum + weight, 0) / this.root.weight;
    const bound = this.manifest.is_pruned ? "at least " : "";
    byId("matched").textContent = query && `Matched: ${bound}${(100 * share).toFixed(1)}%`;
    this.draw();
  }

  /** @param {string} key */
  #neighbour(key) {
    const { pointed } = this;
    const drawn = [...this.#drawn.keys()];
    if (key === "ArrowLeft" || key === "ArrowRight") {
      const level = drawn.filter(({ depth }) => depth === pointed.depth);
      return level[level.indexOf(pointed) + (key === "ArrowLeft" ? -1 : 1)];
    }
    const isInward = (key === "ArrowDown") === this.manifest.row_step > 0;
    return isInward
      ? drawn.filter(({ parent }) => parent === pointed).sort((a, b) => b.weight - a.weight)[0]
      : pointed.parent;
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { key } = event;
    const input = /** @type {HTMLInputElement} */ (byId("search"));
    if (key === "Escape") {
      input.value = "";
      this.search("");
      this.zoom(this.root);
    } else if (event.target === input) {
      if (key !== "Enter" || this.#found.length === 0) return;
      this.zoom(this.#found[(this.#found.indexOf(this.zoomed) + 1) % this.#found.length]);
    } else if (key === "/" || (key === "f" && (event.ctrlKey || event.metaKey))) {
      input.focus();
    } else if (key === "Enter" && event.target !== byId("reset")) {
      this.zoom(this.pointed);
    } else if (key.startsWith("Arrow") && !event.altKey) {
      this.point(this.#neighbour(key) ?? this.pointed);
    } else {
      return;
    }
    event.preventDefault();
    this.#drawn.get(this.pointed)?.scrollIntoView({ block: "nearest" });
  }
}

loadData().then(([manifest, blob]) => {
  const calls = readCalls(new Columns(manifest.calls, blob));
  if (!calls[0]?.weight) return;
  const graph = new Graph(manifest, calls);
  byId("reset").addEventListener("click", () => graph.zoom(graph.root));
  byId("search").addEventListener("input", (event) =>
    graph.search(/** @type {HTMLInputElement} */ (event.target).value),
  );
  addEventListener("scroll", () => byId("header").setAttribute("y", String(scrollY)));
  addEventListener("resize", () => graph.draw());
  addEventListener("keydown", (event) => graph.press(event));
  graph.dark.addEventListener("change", () => graph.draw());
  graph.draw();
  byId("controls").classList.add("live");
});
