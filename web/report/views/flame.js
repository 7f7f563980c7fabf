// The flame graph of one Table; or the red and blue difference of two, or of one's selection from
// its rest.
import { changeColor, changeStrength, frameColor, LANGUAGES } from "../../common/colors.js";
import { fill, h } from "../../common/dom.js";
import { amount, integer, percent, plural, points } from "../../common/format.js";
import { matcher } from "../../common/matcher.js";
import { get, set, watch } from "../address.js";
import { Frame, rootFrame } from "../model/frames.js";
import { chosenWeight, selected } from "../model/selection.js";
import { STATES } from "../model/table.js";
import { card, choice, isOn, legendKey, searchBox, toggle } from "../widgets/controls.js";
import { FlameCanvas, matchColor } from "../widgets/flame_canvas.js";

/** @import { Shape } from "../model/frames.js" */
/** @import { Selection } from "../model/selection.js" */
/** @import { Table } from "../model/table.js" */

const MOST_STEPS = 500;
/** A match is zoomed to until it has this share of the width. */
const READABLE_SHARE = 0.08;

export class Flame {
  /** @type {Selection[]} */
  #sides = [];
  /** @type {Shape} */
  #shape = { inverted: false, folded: false, byThread: false, byState: false };
  #root = new Frame("all", undefined, {});
  /** @type {{ matches: (name: string) => boolean, nearest: Uint32Array[], found?: Frame[], at: number } | undefined} */
  #search;

  /**
   * @param {Table[]} tables
   * @param {string} id ends its keys in the address
   */
  constructor(tables, id) {
    this.tables = tables;
    this.id = id;
    this.canvas = new FlameCanvas({
      size: (frame) => this.#size(frame),
      sortsBySize: (frame) => this.#shape.inverted || (this.#shape.byThread && !frame.parent),
      color: (frame, dark) => this.#color(frame, dark),
      hidesMatch: (frame) => this.#isMatch(frame) || this.#leadsToMatch(frame),
      describe: (frame) => this.#describe(frame),
      zoom: (frame) => set({ [this.#key("zoom")]: frame.path.join("\n") }),
      reset: () => set({ [this.#key("zoom")]: undefined, [this.#key("find")]: undefined }),
    });
    this.status = h("div.status", { "aria-live": "polite" });
    this.matched = h("span.matched", { "aria-live": "polite" });
    this.reset = h("button", { onclick: () => set({ [this.#key("zoom")]: undefined }) }, "Reset zoom");
    this.next = h("button", { onclick: () => this.#step(1), title: "Enter; Shift-Enter goes back" }, "Next");
    this.against = toggle("Against the rest", "against");
    const search = searchBox("Find ( / )", this.#key("find"));
    search.addEventListener(
      "keydown",
      (event) => event.key === "Enter" && this.#step(event.shiftKey ? -1 : 1),
    );
    const controls = [this.reset, this.matched, this.next, search, this.#choices()];
    this.element = card(
      "flame",
      tables.length > 1 ? "Difference graph" : "Flame graph",
      controls,
      this.status,
      this.canvas.element,
    );

    const shapeKeys = [
      "against",
      ...["weight", "inverted", "folded", "threads", "states"].map((name) => this.#key(name)),
    ];
    watch(
      () => [...tables.map(selected), ...shapeKeys.map(get)],
      () => this.#rebuild(),
    );
    watch(
      () => [this.#root, get(this.#key("find"))],
      () => this.#find(),
    );
    watch(
      () => [this.#root, this.#search, get(this.#key("zoom"))],
      () => this.#show(),
    );
    addEventListener("themechange", () => this.canvas.paint());
  }

  /** @param {string} name */
  #key(name) {
    return `${name}.${this.id}`;
  }

  /** @param {string} name */
  #inAll(name) {
    return this.tables.every((table) => table.has(name));
  }

  get #hasThreads() {
    return this.#inAll("tid") || this.#inAll("comm");
  }

  get #hasStates() {
    return this.tables.every((table) => table.hasStates);
  }

  get #compares() {
    return this.#sides.length > 1;
  }

  #choices() {
    const weighings = [...this.tables[0].weighings].filter(([, name]) => !name || this.#inAll(name));
    return [
      choice(
        "Weigh by",
        this.#key("weight"),
        weighings.map(([label]) => label),
      ),
      this.tables.length === 1 && this.against,
      toggle("Inverted", this.#key("inverted")),
      this.tables[0].about.inlined && toggle("Inlined", "inlined"),
      toggle("Fold recursion", this.#key("folded")),
      this.#hasThreads && toggle("By thread", this.#key("threads")),
      this.#hasStates && toggle("By state", this.#key("states"), true),
    ];
  }

  #rebuild() {
    const sides = this.tables.map(selected);
    const canCompare = sides.length === 1 && !sides[0].isWhole;
    const weight = chosenWeight(this.tables[0], this.#key("weight"));
    this.against.hidden = !canCompare;
    this.#sides = canCompare && isOn("against") ? [sides[0].rest(), sides[0]] : sides;
    this.#shape = {
      weight: weight && this.#inAll(weight) ? weight : undefined,
      inverted: isOn(this.#key("inverted")),
      folded: isOn(this.#key("folded")),
      byThread: this.#hasThreads && isOn(this.#key("threads")),
      byState: this.#hasStates && isOn(this.#key("states"), true),
    };
    this.#root = rootFrame(this.#sides, this.#shape);
  }

  /** Zooms to the stack that the address names, as far as that exists. */
  #show() {
    let zoomed = this.#root;
    for (const name of get(this.#key("zoom"))?.split("\n") ?? []) {
      const next = zoomed.children.find((child) => child.name === name);
      if (!next) break;
      zoomed = next;
    }
    this.reset.hidden = zoomed === this.#root;
    this.canvas.show(zoomed);
  }

  /** The share that it reports counts frames too thin to be drawn, and recursion once. */
  #find() {
    const query = get(this.#key("find"));
    this.next.hidden = !query;
    this.next.textContent = "Next";
    this.matched.textContent = "";
    this.#search = undefined;
    if (!query) return;
    const matches = matcher(
      query,
      this.tables.flatMap((table) => table.calls.funcs),
    );
    const nearest = this.#sides.map(({ table }) => table.calls.nearestMatches(matches));
    const shares = this.#sides.map((selection, side) => {
      const { calls, weight } = selection.leaves(this.#shape.weight);
      const sum = calls.reduce((sum, call) => sum + (nearest[side][call] ? weight[call] : 0), 0);
      return percent(sum / this.#root.weight[side]);
    });
    this.matched.textContent = `Matched: ${shares.join(" → ")}`;
    this.#search = { matches, nearest, at: -1 };
  }

  /** @param {Frame} frame */
  #isMatch(frame) {
    return Boolean(!frame.facts.isGroup && this.#search?.matches(frame.name));
  }

  /** @param {Frame} frame */
  #leadsToMatch(frame) {
    return this.#search !== undefined && frame.leadsToMatch(this.#search.nearest);
  }

  /** The outermost matching frames, the widest first. */
  #matchingFrames() {
    const [found, pending] = [/** @type {Frame[]} */ ([]), [this.#root]];
    for (let frame = pending.pop(); frame && found.length < MOST_STEPS; frame = pending.pop()) {
      if (this.#isMatch(frame)) {
        found.push(frame);
        continue;
      }
      for (const child of frame.children)
        if (this.#isMatch(child) || this.#leadsToMatch(child)) pending.push(child);
      pending.sort((a, b) => this.#size(a) - this.#size(b));
    }
    return found;
  }

  /** @param {number} by 1 or -1 */
  #step(by) {
    const search = this.#search;
    if (!search) return;
    search.found ??= this.#matchingFrames();
    const { length } = search.found;
    if (length === 0) return;
    search.at = search.at < 0 && by < 0 ? length - 1 : (search.at + by + length) % length;
    const match = search.found[search.at];
    let zoomed = match;
    while (zoomed.parent && this.#size(match) >= READABLE_SHARE * this.#size(zoomed.parent))
      zoomed = zoomed.parent;
    set({ [this.#key("zoom")]: zoomed.path.join("\n") }, true);
    this.canvas.reveal(match);
    this.next.textContent = `Next (${search.at + 1} of ${length}${length === MOST_STEPS ? "+" : ""})`;
  }

  /**
   * @param {Frame} frame
   * @param {number} side
   */
  #share(frame, side) {
    return frame.weight[side] / this.#root.weight[side] || 0;
  }

  /**
   * A comparison gives each side half of the width, so that what has gone is seen too.
   * @param {Frame} frame
   */
  #size(frame) {
    return this.#share(frame, 0) + this.#share(frame, 1);
  }

  /**
   * @param {Frame} frame
   * @param {boolean} dark
   */
  #color(frame, dark) {
    if (this.#isMatch(frame)) return matchColor(dark);
    if (!this.#compares) return frameColor(frame.name, frame.facts, dark);
    if (this.#root.weight.includes(0)) return changeColor(0, dark);
    return changeColor(changeStrength(this.#share(frame, 0), this.#share(frame, 1), this.#root.count), dark);
  }

  /** @param {Frame} frame */
  #figures(frame) {
    const [table] = this.tables;
    const [share, shareAfter] = [this.#share(frame, 0), this.#share(frame, 1)];
    if (this.#compares) {
      const counts = `${integer(frame.count[0])} → ${plural(frame.count[1], table.noun)}`;
      return `${percent(share)} → ${percent(shareAfter)} (${points(shareAfter - share)} points) · ${counts}`;
    }
    const unit = table.columns.get(this.#shape.weight ?? "")?.unit;
    return [
      percent(share),
      plural(frame.count[0], table.noun),
      ...(unit ? [amount(frame.weight[0], unit)] : []),
    ].join(" · ");
  }

  #legend() {
    if (this.#root.count.slice(0, this.#sides.length).includes(0)) {
      return this.#compares ? "One side has no rows here, so nothing is compared." : "No rows here.";
    }
    const when = this.tables.length > 1 ? "after" : "in the selection";
    const changes = [
      legendKey("grew", `a larger share ${when}`),
      legendKey("shrank", `a smaller share ${when}`),
      legendKey("same", "within chance"),
    ];
    const languages = Object.entries(LANGUAGES).flatMap(([module, language]) =>
      language && this.tables.some((table) => table.tree?.modules.includes(module))
        ? [legendKey(language.name.toLowerCase(), language.name)]
        : [],
    );
    const code = this.#shape.byState
      ? STATES.map((state) => legendKey(state, state))
      : [legendKey("user", "user"), languages, legendKey("kernel", "kernel")];
    return [
      this.#compares ? changes : [code, legendKey("same", "no symbol")],
      h("span", {}, this.#shape.inverted ? "Callers lie below. Click to zoom." : "Click to zoom."),
    ];
  }

  /** @param {Frame | undefined} frame */
  #describe(frame) {
    const details = frame && [
      h("b", {}, this.#figures(frame)),
      h("code", {}, frame.name),
      h("span", {}, frame.facts.module),
    ];
    fill(this.status, details ?? this.#legend());
  }
}
