// A table that sorts by any column, and shows its rows a page at a time.
import { fill, h, keepingFocus } from "../../common/dom.js";
import { amount, integer } from "../../common/format.js";
import { get, set, watch } from "../address.js";

/** @import { Content } from "../../common/dom.js" */

/**
 * @template Item
 * @typedef {object} GridColumn
 * @property {string} title
 * @property {(item: Item) => Content} cell
 * @property {(item: Item) => number | string} [key] unless it can't be sorted by
 * @property {string} [kind] the classes of its cells: "number" sorts descending at first
 */

/**
 * A column of numbers.
 * @template Item
 * @param {string} title
 * @param {(item: Item) => number} key
 * @param {string} [unit]
 * @returns {GridColumn<Item>}
 */
export const figureColumn = (title, key, unit) => ({
  title,
  kind: "number",
  key,
  cell: (item) => amount(key(item), unit),
});

/**
 * What is missing comes last in either direction.
 * @param {number | string} a
 * @param {number | string} b
 * @param {number} sign
 */
export function compareKeys(a, b, sign) {
  const [lacksA, lacksB] = [Number.isNaN(a), Number.isNaN(b)];
  if (lacksA || lacksB) return Number(lacksA) - Number(lacksB);
  return a < b ? -sign : a > b ? sign : 0;
}

/** @template Item */
export class Grid {
  /** @type {ArrayLike<Item>} */
  #given = [];
  /** @type {ArrayLike<Item>} */
  #items = [];
  /** @type {GridColumn<Item> | undefined} */
  #sorted;
  #sign = 1;
  #shown;

  /**
   * With `choose`, rows can be clicked. Arrows choose too where `isChosen` marks one.
   * @param {string} id sets it apart in the address, where its order is `sort.ID=TITLE`, or `-TITLE` if descending
   * @param {GridColumn<Item>[]} columns
   * @param {{ page?: number, choose?: (item: Item) => void, isChosen?: (item: Item) => boolean }} options
   */
  constructor(id, columns, { page = 12, choose, isChosen } = {}) {
    this.key = `sort.${id}`;
    this.columns = columns;
    this.page = page;
    this.choose = choose;
    this.isChosen = isChosen;
    this.#shown = page;
    this.headings = columns.map((column) => {
      const title = column.key
        ? h("button", { onclick: () => this.#sortBy(column) }, column.title)
        : column.title;
      return h("th", { scope: "col", class: column.kind }, title);
    });
    this.body = h("tbody");
    this.count = h("span");
    this.more = h("button", { onclick: () => keepingFocus(() => this.#showMore()) }, "Show more");
    this.footer = h("footer", {}, this.count, this.more);
    const table = h("table", {}, h("thead", {}, h("tr", {}, this.headings)), this.body);
    this.element = h("div.grid", {}, h("div.scroll", {}, table), this.footer);
    watch(
      () => [get(this.key)],
      () => this.#followAddress(),
    );
  }

  /** @param {ArrayLike<Item>} items */
  show(items) {
    const key = this.#sorted?.key;
    this.#given = items;
    this.#items = key ? Array.from(items).sort((a, b) => compareKeys(key(a), key(b), this.#sign)) : items;
    this.#draw();
  }

  /** Marks the row that is now chosen. */
  mark() {
    if (!this.isChosen) return;
    for (const row of this.body.rows)
      row.ariaCurrent = String(this.isChosen(this.#items[row.sectionRowIndex]));
  }

  /** @param {GridColumn<Item>} column */
  #sortBy(column) {
    const isDescending = this.#sorted === column ? this.#sign > 0 : column.kind?.includes("number");
    set({ [this.key]: (isDescending ? "-" : "") + column.title });
  }

  #followAddress() {
    const order = get(this.key);
    this.#sorted = this.columns.find(({ key, title }) => key && (order === title || order === `-${title}`));
    this.#sign = order === this.#sorted?.title ? 1 : -1;
    for (const heading of this.headings) heading.removeAttribute("aria-sort");
    if (this.#sorted)
      this.headings[this.columns.indexOf(this.#sorted)].ariaSort =
        this.#sign > 0 ? "ascending" : "descending";
    this.show(this.#given);
  }

  #showMore() {
    this.#shown *= 4;
    this.#draw();
  }

  /** @param {Item} item */
  #row(item) {
    const cells = this.columns.map((column) => {
      const cell = h("td", { class: column.kind }, column.cell(item));
      if (cell.textContent.length > 24) cell.title = cell.textContent;
      return cell;
    });
    if (!this.choose) return h("tr", {}, cells);
    const onclick = () => {
      this.choose?.(item);
      this.mark();
    };
    /** @param {KeyboardEvent} event */
    const onkeydown = (event) => {
      const next = { ArrowDown: row.nextSibling, ArrowUp: row.previousSibling, Enter: row, " ": row }[
        event.key
      ];
      if (event.target !== row || !(next instanceof HTMLElement)) return;
      event.preventDefault();
      next.focus();
      if (next === row || this.isChosen) next.click();
    };
    /** @type {HTMLElement} */
    const row = h("tr", { tabindex: 0, onclick, onkeydown }, cells);
    return row;
  }

  #draw() {
    const total = this.#items.length;
    const shown = Math.min(this.#shown, total);
    fill(
      this.body,
      Array.from({ length: shown }, (_, index) => this.#row(this.#items[index])),
    );
    this.mark();
    this.count.textContent = total ? `${integer(shown)} of ${integer(total)}` : "No rows";
    this.more.hidden = shown === total;
    this.footer.hidden = total > 0 && total <= this.page;
  }
}
