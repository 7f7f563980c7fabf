// Draws frames on a canvas, with the root at the top, and follows the mouse and the keys over them.
import { h } from "../../common/dom.js";
import { shortened } from "../../common/format.js";

/** @import { Frame } from "../model/frames.js" */

/** @typedef {{ frame: Frame, x: number, width: number }} Box */

/**
 * @typedef {object} FlameOwner
 * @property {(frame: Frame) => number} size
 * @property {(frame: Frame) => boolean} sortsBySize whether its children go by size, and not by name
 * @property {(frame: Frame, dark: boolean) => string} color
 * @property {(frame: Frame) => boolean} hidesMatch for one that is too thin to draw
 * @property {(frame: Frame | undefined) => void} describe
 * @property {(frame: Frame) => void} zoom
 * @property {() => void} reset
 */

const FRAME_HEIGHT = 19;
const LEAST_WIDTH = 1;
const MARK_WIDTH = 3;
const MOST_ROWS = 26;

/** @param {boolean} dark */
export const matchColor = (dark) => (dark ? "#b03fdb" : "#e58afa");

export class FlameCanvas {
  /** @type {Box[]} */
  #boxes = [];
  /** @type {Box[]} Where frames that are too thin to draw lead to a match. */
  #marks = [];
  /** @type {Frame | undefined} */
  #zoomed;
  /** @type {Frame | undefined} */
  #pointed;
  #owner;

  /** @param {FlameOwner} owner */
  constructor(owner) {
    this.#owner = owner;
    this.canvas = h("canvas", {
      tabindex: 0,
      role: "application",
      "aria-label": "Flame graph. Arrows move, Enter zooms, Escape resets.",
      onmousemove: (event) => this.#point(this.#frameAt(event)),
      onmouseleave: () => this.#point(undefined),
      onclick: (event) => this.#zoom(this.#frameAt(event)),
      onkeydown: (event) => this.#press(event),
      onfocus: () => this.#point(this.#pointed ?? this.#zoomed),
      onblur: () => this.#point(undefined),
    });
    this.extent = h("div", {}, this.canvas);
    const style = `max-height: ${MOST_ROWS * FRAME_HEIGHT}px`;
    this.element = h("div.frames", { tabindex: -1, style, onscroll: () => this.paint() }, this.extent);
    this.width = 0;
    new ResizeObserver(() => this.width === this.element.clientWidth || this.#layOut()).observe(this.element);
  }

  /** @param {Frame} zoomed the frame that gets the whole width */
  show(zoomed) {
    this.#zoomed = zoomed;
    this.#pointed = document.activeElement === this.canvas ? zoomed : undefined;
    this.#owner.describe(this.#pointed);
    this.#layOut();
  }

  /**
   * Points at a frame, and scrolls to it.
   * @param {Frame} frame
   */
  reveal(frame) {
    this.#point(frame);
    const [view, y] = [this.element, frame.depth * FRAME_HEIGHT];
    view.scrollTop = Math.min(Math.max(view.scrollTop, y + FRAME_HEIGHT - view.clientHeight), y);
  }

  #layOut() {
    const [owner, zoomed, width] = [this.#owner, this.#zoomed, this.element.clientWidth];
    this.width = width;
    this.#boxes = [];
    this.#marks = [];
    if (!zoomed || width === 0) return;
    for (let frame = zoomed.parent; frame; frame = frame.parent) this.#boxes.push({ frame, x: 0, width });
    const scale = width / owner.size(zoomed);
    const pending = [{ frame: zoomed, x: 0, width }];
    let rows = 0;
    for (let box = pending.pop(); box; box = pending.pop()) {
      this.#boxes.push(box);
      rows = Math.max(rows, box.frame.depth + 1);
      const bySize = owner.sortsBySize(box.frame);
      box.frame.children.sort(
        (a, b) => (bySize && owner.size(b) - owner.size(a)) || (a.name < b.name ? -1 : 1),
      );
      let [x, marked] = [box.x, -Infinity];
      for (const frame of box.frame.children) {
        const width = owner.size(frame) * scale;
        if (width >= LEAST_WIDTH) {
          pending.push({ frame, x, width });
        } else if (x >= marked + MARK_WIDTH && owner.hidesMatch(frame)) {
          marked = x;
          this.#marks.push({ frame, x: Math.min(x, this.width - MARK_WIDTH), width: MARK_WIDTH });
          rows = Math.max(rows, frame.depth + 1);
        }
        x += width;
      }
    }
    this.extent.style.height = `${rows * FRAME_HEIGHT}px`;
    this.canvas.style.height = `${Math.min(rows, MOST_ROWS) * FRAME_HEIGHT}px`;
    this.paint();
  }

  paint() {
    const { canvas } = this;
    const [top, height] = [this.element.scrollTop, canvas.clientHeight];
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    const { colorScheme, color, fontSize, fontFamily } = getComputedStyle(canvas);
    const dark = colorScheme === "dark";
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `${fontSize} ${fontFamily}`;
    pen.textBaseline = "middle";
    pen.strokeStyle = color;
    const letterWidth = pen.measureText("m").width;
    for (const { frame, x, width } of this.#boxes) {
      const y = frame.depth * FRAME_HEIGHT - top;
      if (y < -FRAME_HEIGHT || y > height) continue;
      pen.globalAlpha = frame.depth < (this.#zoomed?.depth ?? 0) ? 0.55 : 1;
      pen.fillStyle = this.#owner.color(frame, dark);
      pen.beginPath();
      pen.roundRect(x, y, width - Math.min(width / 4, 1), FRAME_HEIGHT - 1, width > 8 ? 2.5 : 0);
      pen.fill();
      if (frame === this.#pointed) pen.stroke();
      const label = shortened(frame.name, Math.floor((width - 8) / letterWidth));
      if (!label) continue;
      pen.fillStyle = color;
      pen.fillText(label, x + 4, y + FRAME_HEIGHT / 2, width - 6);
    }
    pen.fillStyle = matchColor(dark);
    for (const { frame, x, width } of this.#marks)
      pen.fillRect(x, frame.depth * FRAME_HEIGHT - top, width, FRAME_HEIGHT - 1);
  }

  /** @param {MouseEvent} event */
  #frameAt({ offsetX, offsetY }) {
    const depth = Math.floor((offsetY + this.element.scrollTop) / FRAME_HEIGHT);
    /** @param {Box} box */
    const holds = ({ frame, x, width }) => frame.depth === depth && offsetX >= x && offsetX < x + width;
    return (this.#marks.find(holds) ?? this.#boxes.find(holds))?.frame;
  }

  /** @param {Frame | undefined} frame */
  #point(frame) {
    if (frame === this.#pointed) return;
    this.#pointed = frame;
    this.#owner.describe(frame);
    this.paint();
  }

  /** @param {Frame | undefined} frame */
  #zoom(frame) {
    if (frame) this.#owner.zoom(frame);
  }

  /**
   * @param {Frame} frame
   * @param {string} key an arrow
   */
  #neighbour(frame, key) {
    if (key === "ArrowUp") return frame.parent;
    if (key === "ArrowDown") {
      const below = this.#boxes.filter((box) => box.frame.parent === frame);
      return below.sort((a, b) => b.width - a.width || a.x - b.x)[0]?.frame;
    }
    const level = this.#boxes.filter((box) => box.frame.depth === frame.depth).sort((a, b) => a.x - b.x);
    return level[level.findIndex((box) => box.frame === frame) + (key === "ArrowLeft" ? -1 : 1)]?.frame;
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const frame = this.#pointed ?? this.#zoomed;
    if (!frame || event.altKey) return;
    if (event.key === "Enter") {
      this.#zoom(frame);
    } else if (event.key === "Escape") {
      this.#owner.reset();
      this.reveal(this.#zoomed ?? frame);
    } else if (event.key.startsWith("Arrow")) {
      this.reveal(this.#neighbour(frame, event.key) ?? frame);
    } else {
      return;
    }
    event.preventDefault();
  }
}
