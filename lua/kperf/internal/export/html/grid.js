// A table that sorts by any column, and shows its rows a page at a time.
//
// A column has a `title`, `cell(item)`, and `key(item)` unless it can't be sorted by. It may have a
// `kind`, a class of its cells: "number" sorts descending at first.

function compareKeys(a, b, sign) {
  const lacksA = Number.isNaN(a);
  const lacksB = Number.isNaN(b);
  if (lacksA || lacksB) return lacksA - lacksB;
  return a < b ? -sign : a > b ? sign : 0;
}

class Grid {
  #items = [];
  #sorted = null;
  #sign = 1;
  #shown;
  chosen;

  // With `choose`, rows can be clicked, and the one whose `id` is `chosen` stands out.
  constructor(columns, { page = 12, choose, id = (item) => item } = {}) {
    Object.assign(this, { columns, page, choose, id });
    this.#shown = page;
    this.headings = columns.map((column) => {
      const title = column.key
        ? h("button", { onclick: () => this.#sortBy(column) }, column.title)
        : column.title;
      return h("th", { scope: "col", class: column.kind }, title);
    });
    this.body = h("tbody");
    this.count = h("span");
    this.more = h("button", { onclick: () => this.#showMore() }, "Show more");
    this.footer = h("footer", {}, this.count, this.more);
    const table = h("table", {}, h("thead", {}, h("tr", {}, this.headings)), this.body);
    this.element = h("div.grid", {}, h("div.scroll", {}, table), this.footer);
  }

  show(items) {
    const key = this.#sorted?.key;
    this.given = items;
    this.#items = key ? Array.from(items).sort((a, b) => compareKeys(key(a), key(b), this.#sign)) : items;
    this.#draw();
  }

  #sortBy(column) {
    this.#sign = this.#sorted === column ? -this.#sign : column.kind?.includes("number") ? -1 : 1;
    this.#sorted = column;
    for (const heading of this.headings) heading.removeAttribute("aria-sort");
    const order = this.#sign > 0 ? "ascending" : "descending";
    this.headings[this.columns.indexOf(column)].setAttribute("aria-sort", order);
    this.show(this.given);
  }

  #showMore() {
    this.#shown *= 4;
    this.#draw();
  }

  #row(item) {
    const cells = this.columns.map((column) => {
      const content = column.cell(item);
      const title = typeof content === "string" && content.length > 24 ? content : undefined;
      return h("td", { class: column.kind, title }, content);
    });
    const row = h("tr", {}, cells);
    if (!this.choose) return row;
    const onclick = () => {
      this.chosen = this.id(item);
      for (const other of this.body.children) other.setAttribute("aria-current", other === row);
      this.choose(item);
    };
    const onkeydown = (event) => {
      const next = { ArrowDown: row.nextSibling, ArrowUp: row.previousSibling, Enter: row, " ": row }[
        event.key
      ];
      if (!next) return;
      event.preventDefault();
      next.focus();
      next.click();
    };
    const current = String(this.id(item) === this.chosen);
    return build(row, { tabindex: 0, "aria-current": current, onclick, onkeydown }, cells);
  }

  #draw() {
    const total = this.#items.length;
    const shown = Math.min(this.#shown, total);
    fill(
      this.body,
      Array.from(this.#items.slice(0, shown), (item) => this.#row(item)),
    );
    this.count.textContent = total ? `${integer(shown)} of ${integer(total)}` : "No rows";
    this.more.hidden = shown === total;
    this.footer.hidden = total > 0 && total <= this.page;
  }
}
