// Building elements. Text reaches the page only as text nodes and attribute values.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value);
  }
  return fill(element, children);
}

// Replaces what `element` holds. Lists are flattened, and what is absent or false is left out.
function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

// `tag` may carry classes, as in "div.card.wide".
function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = build(document.createElement(name), attributes, children);
  element.classList.add(...classes);
  return element;
}

function svg(name, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);
}

function card(kind, title, controls, ...body) {
  const head = h("header", {}, h("h3", {}, title), h("div.controls", {}, controls));
  return h(`div.card.${kind}`, {}, head, body);
}

// Buttons of which one is pressed; nothing if there is no choice.
function choice(label, names, choose) {
  if (names.length < 2) return null;
  const buttons = names.map((name, index) => {
    const onclick = () => {
      buttons.forEach((button, other) => button.setAttribute("aria-pressed", other === index));
      choose(name);
    };
    return h("button", { "aria-pressed": String(index === 0), onclick }, name);
  });
  return h("div.choice", { role: "group", "aria-label": label }, buttons);
}

function searchBox(label, search) {
  const oninput = (event) => search(event.target.value);
  return h("input", { type: "search", placeholder: label, "aria-label": label, oninput });
}

// `text`, and beside it a bar that is filled to `share`.
function meter(share, text, tone = "") {
  const style = `--share: ${100 * Math.min(Math.max(share || 0, 0), 1)}%`;
  return h("span.meter", { style, class: tone }, text);
}

const note = (text) => h("p.note", {}, text);
