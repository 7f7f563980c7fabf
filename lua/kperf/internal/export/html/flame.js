// The flame graph of one Table; or the red and blue difference of two, or of one's selected rows
// from its others.

const FRAME_HEIGHT = 19;
const LEAST_FRAME_WIDTH = 1;
const MOST_FRAME_ROWS = 26;

class Flame {
  options = { inverted: false, byThread: false, againstRest: false };
  toggles = {};
  query = "";
  matches = null;
  boxes = [];

  constructor(tables) {
    this.given = this.tables = tables;
    const label = "Flame graph. Arrows move, Enter zooms, Escape resets.";
    this.canvas = h("canvas", {
      tabindex: 0,
      role: "application",
      "aria-label": label,
      onmousemove: (event) => this.#point(this.#nodeAt(event)),
      onmouseleave: () => this.#point(null),
      onclick: (event) => this.#zoom(this.#nodeAt(event) ?? this.zoomed),
      onkeydown: (event) => this.#press(event),
      onfocus: () => this.#point(this.pointed ?? this.zoomed),
      onblur: () => this.#point(null),
    });
    this.extent = h("div", {}, this.canvas);
    this.view = h("div.frames", { tabindex: -1, onscroll: () => this.#paint() }, this.extent);
    this.status = h("div.status", { "aria-live": "polite" });
    this.matched = h("span.matched", { "aria-live": "polite" });
    this.reset = h("button", { onclick: () => this.#zoom(this.root) }, "Reset zoom");
    this.search = searchBox("Search ( / )", (query) => this.find(query));
    const title = this.compares ? "Difference graph" : "Flame graph";
    const controls = [this.reset, this.matched, this.search, this.#choices()];
    this.element = card("flame", title, controls, this.status, this.view);
    for (const table of tables) table.watch(() => this.#rebuild());
    new ResizeObserver(() => this.#layOut()).observe(this.view);
    addEventListener("hitchosen", () => this.options.againstRest || this.toggles.againstRest?.click());
    addEventListener("themechange", () => this.#paint());
  }

  get compares() {
    return this.tables.length > 1;
  }

  #choices() {
    const inAll = (name) => this.tables.every((table) => table.has(name));
    const set = (options) => {
      Object.assign(this.options, options);
      this.#rebuild();
    };
    const toggle = (title, option) => {
      const onclick = () => set({ [option]: !this.options[option] });
      return (this.toggles[option] = h("button", { onclick }, title));
    };
    const [first] = this.tables;
    const weights = new Map([...first.weighings].filter(([, name]) => !name || inAll(name)));
    [this.options.weight] = weights.values();
    return [
      choice("Weigh by", [...weights.keys()], (label) => set({ weight: weights.get(label) })),
      !this.compares && toggle("Against the rest", "againstRest"),
      toggle("Inverted", "inverted"),
      (inAll("tid") || inAll("comm")) && toggle("By thread", "byThread"),
    ];
  }

  // Keeps the zoom on the same stack, as far as that still exists.
  #rebuild() {
    const [table] = this.given;
    if (this.toggles.againstRest) {
      this.toggles.againstRest.hidden = !table.isFiltered;
      this.options.againstRest &&= table.isFiltered;
      this.tables = this.options.againstRest ? [table.rest(), table] : this.given;
    }
    for (const [option, button] of Object.entries(this.toggles)) button.ariaPressed = this.options[option];
    const path = [];
    for (let node = this.zoomed; node?.parent; node = node.parent) path.unshift(node.name);
    this.root = this.zoomed = flameRoot(this.tables, this.options);
    for (const name of path) {
      const next = this.zoomed.children.find((child) => child.name === name);
      if (!next) break;
      this.zoomed = next;
    }
    this.pointed = null;
    this.find(this.query);
    this.#zoom(this.zoomed);
  }

  #share(node, side) {
    return node.weight[side] / this.root.weight[side] || 0;
  }

  // A comparison gives each side half of the width, so that what has gone is seen too.
  #size(node) {
    return this.#share(node, 0) + this.#share(node, 1);
  }

  #layOut() {
    const width = this.view.clientWidth;
    const { inverted, byThread } = this.options;
    this.boxes = [];
    for (let node = this.zoomed.parent; node; node = node.parent)
      this.boxes.push({ node, x: 0, width, faint: true });
    const scale = width / this.#size(this.zoomed);
    const pending = width > 0 ? [{ node: this.zoomed, x: 0, width }] : [];
    while (pending.length) {
      const box = pending.pop();
      this.boxes.push(box);
      const bySize = inverted || (byThread && !box.node.parent);
      const order = (a, b) => (bySize && this.#size(b) - this.#size(a)) || (a.name < b.name ? -1 : 1);
      let { x } = box;
      for (const node of box.node.children.sort(order)) {
        const width = this.#size(node) * scale;
        if (width >= LEAST_FRAME_WIDTH) pending.push({ node, x, width });
        x += width;
      }
    }
    const rows = 1 + this.boxes.reduce((deepest, box) => Math.max(deepest, box.node.depth), 0);
    this.extent.style.height = `${rows * FRAME_HEIGHT}px`;
    this.canvas.style.height = `${Math.min(rows, MOST_FRAME_ROWS) * FRAME_HEIGHT}px`;
    this.view.style.maxHeight = `${MOST_FRAME_ROWS * FRAME_HEIGHT}px`;
    this.#paint();
  }

  #color(node, dark) {
    if (this.matches && node.parent && this.matches(node.name)) return dark ? "#9333b8" : "#e9a2fb";
    if (!this.compares) return frameColor(node, dark);
    if (this.root.weight.includes(0)) return changeColor(0, dark);
    return changeColor(changeStrength(this.#share(node, 0), this.#share(node, 1), this.root.count), dark);
  }

  #paint() {
    const { canvas } = this;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const pen = canvas.getContext("2d");
    const style = getComputedStyle(canvas);
    const dark = style.colorScheme === "dark";
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `${style.fontSize} ${style.fontFamily}`;
    pen.textBaseline = "middle";
    pen.strokeStyle = style.color;
    const letterWidth = pen.measureText("m").width;
    const [top, height] = [this.view.scrollTop, canvas.clientHeight];
    for (const { node, x, width, faint } of this.boxes) {
      const y = node.depth * FRAME_HEIGHT - top;
      if (y < -FRAME_HEIGHT || y > height) continue;
      pen.globalAlpha = faint ? 0.55 : 1;
      pen.fillStyle = this.#color(node, dark);
      pen.beginPath();
      pen.roundRect(x, y, width - Math.min(width / 4, 1), FRAME_HEIGHT - 1, width > 8 ? 2.5 : 0);
      pen.fill();
      if (node === this.pointed) pen.stroke();
      const room = Math.floor((width - 8) / letterWidth);
      if (room < 3) continue;
      pen.fillStyle = style.color;
      const label = node.name.length > room ? `${node.name.slice(0, room - 1)}…` : node.name;
      pen.fillText(label, x + 4, y + FRAME_HEIGHT / 2, width - 6);
    }
  }

  #nodeAt({ offsetX, offsetY }) {
    const depth = Math.floor((offsetY + this.view.scrollTop) / FRAME_HEIGHT);
    const holds = ({ node, x, width }) => node.depth === depth && offsetX >= x && offsetX < x + width;
    return this.boxes.find(holds)?.node;
  }

  #figures(node) {
    if (this.compares) {
      const [before, after] = [this.#share(node, 0), this.#share(node, 1)];
      const counts = `${integer(node.count[0])} → ${plural(node.count[1], this.tables[1].noun)}`;
      return `${percent(before)} → ${percent(after)} (${points(after - before)} points) · ${counts}`;
    }
    const [table] = this.tables;
    const unit = table.columns.get(this.options.weight)?.unit;
    const figures = [percent(this.#share(node, 0)), plural(node.count[0], table.noun)];
    return [...figures, ...(unit ? [amount(node.weight[0], unit)] : [])].join(" · ");
  }

  #legend() {
    if (this.root.count.slice(0, this.tables.length).includes(0)) {
      return this.compares ? "One side has no rows here, so nothing is compared." : "No rows here.";
    }
    const key = (tone, text) => h(`span.key.${tone}`, {}, text);
    const when = this.options.againstRest ? "in the selection" : "after";
    const keys = this.compares
      ? [
          key("grew", `a larger share ${when}`),
          key("shrank", `a smaller share ${when}`),
          key("same", "within chance"),
        ]
      : [key("user", "user"), key("kernel", "kernel"), key("same", "no symbol")];
    return [
      keys,
      h("span", {}, this.options.inverted ? "Callers lie below. Click to zoom." : "Click to zoom."),
    ];
  }

  #point(node) {
    if (node && node === this.pointed) return;
    this.pointed = node;
    const details = node && [
      h("b", {}, this.#figures(node)),
      h("code", {}, node.name),
      h("span", {}, node.facts.module),
    ];
    fill(this.status, details ?? this.#legend());
    this.#paint();
  }

  #zoom(node) {
    this.zoomed = node;
    this.reset.hidden = node === this.root;
    this.#layOut();
    this.#point(document.activeElement === this.canvas ? node : null);
  }

  #neighbour(key) {
    const node = this.pointed ?? this.zoomed;
    const level = (depth) => this.boxes.filter((box) => box.node.depth === depth).sort((a, b) => a.x - b.x);
    if (key === "ArrowUp") return node.parent;
    if (key === "ArrowDown") {
      const below = level(node.depth + 1).filter((box) => box.node.parent === node);
      return below.sort((a, b) => b.width - a.width)[0]?.node;
    }
    const beside = level(node.depth).map((box) => box.node);
    return beside[beside.indexOf(node) + (key === "ArrowLeft" ? -1 : 1)];
  }

  #press(event) {
    if (event.key === "Enter") {
      this.#zoom(this.pointed ?? this.zoomed);
    } else if (event.key === "Escape") {
      this.find("");
      this.#zoom(this.root);
    } else if (event.key.startsWith("Arrow")) {
      this.#point(this.#neighbour(event.key) ?? this.pointed ?? this.zoomed);
      const y = this.pointed.depth * FRAME_HEIGHT;
      this.view.scrollTop = Math.min(
        Math.max(this.view.scrollTop, y + FRAME_HEIGHT - this.view.clientHeight),
        y,
      );
    } else {
      return;
    }
    event.preventDefault();
  }

  // The share that it reports counts frames too narrow to be drawn, and recursion once.
  find(query) {
    this.query = this.search.value = query;
    this.matches = query
      ? matcher(
          query,
          this.tables.flatMap((table) => table.tree.funcs),
        )
      : null;
    const shares = (this.matches ? this.tables : []).map((table, side) => {
      const leaves = table.tree.leaves(table.rows, table.weighing(this.options.weight), table.tallies);
      return percent(table.tree.matchedWeight(leaves, this.matches) / this.root.weight[side]);
    });
    this.matched.textContent = query ? `Matched: ${shares.join(" → ")}` : "";
    this.#paint();
  }
}
