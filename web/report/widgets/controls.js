// Cards, and the controls that each show and set a key of the address.
import { h } from "../../common/dom.js";
import { get, set, watch } from "../address.js";
import { onlyKey } from "../model/filters.js";

/** @import { Column } from "../../common/columns.js" */
/** @import { Content } from "../../common/dom.js" */

/**
 * @param {string} kind its class
 * @param {string} title
 * @param {Content} controls
 * @param {...Content} body
 */
export function card(kind, title, controls, ...body) {
  return h(
    `div.card.${kind}`,
    {},
    h("header", {}, h("h3", {}, title), h("div.controls", {}, controls)),
    body,
  );
}

/** @param {string} text */
export const note = (text) => h("p.note", {}, text);

/**
 * A word with a patch of a colour before it.
 * @param {string} tone the colour's class
 * @param {string} text
 */
export const legendKey = (tone, text) => h(`span.key.${tone}`, {}, text);

/**
 * `text`, and beside it a bar that is filled to `share`.
 * @param {number} share
 * @param {string} text
 */
export function meter(share, text, tone = "") {
  const style = `--share: ${100 * Math.min(Math.max(share || 0, 0), 1)}%`;
  return h("span.meter", { style, class: tone }, text);
}

/**
 * A string that loses its end where it does not fit, or if it is a path, its start.
 * @param {string} text
 */
export function fitted(text) {
  return /^[.~]*\/.*\//.test(text) ? h("span.path", { title: text }, h("bdi", {}, text)) : text;
}

/**
 * The name that the address has under `key`, or else the first.
 * @param {string} key
 * @param {string[]} names
 */
export const chosenOf = (key, names) => names.find((name) => name === get(key)) ?? names[0];

/**
 * Buttons of which one is pressed; nothing if there is no choice.
 * @param {string} label
 * @param {string} key
 * @param {string[]} names
 */
export function choice(label, key, names) {
  if (names.length < 2) return undefined;
  const buttons = names.map((name, index) =>
    h("button", { onclick: () => set({ [key]: index ? name : undefined }) }, name),
  );
  watch(
    () => [get(key)],
    () => {
      for (const button of buttons) button.ariaPressed = String(button.textContent === chosenOf(key, names));
    },
  );
  return h("div.choice", { role: "group", "aria-label": label }, buttons);
}

/**
 * @param {string} key
 * @param {boolean} atFirst
 */
export const isOn = (key, atFirst = false) => (get(key) ? get(key) === "1" : atFirst);

/**
 * @param {string} title
 * @param {string} key
 * @param {boolean} atFirst
 */
export function toggle(title, key, atFirst = false) {
  const onclick = () => set({ [key]: isOn(key, atFirst) === atFirst ? String(Number(!atFirst)) : undefined });
  const button = h("button", { onclick }, title);
  watch(
    () => [get(key)],
    () => button.setAttribute("aria-pressed", String(isOn(key, atFirst))),
  );
  return button;
}

/**
 * @param {string} label
 * @param {string} key
 */
export function searchBox(label, key) {
  /** @type {() => void} */
  const oninput = () => set({ [key]: input.value }, Boolean(get(key) && input.value));
  const input = h("input", { type: "search", placeholder: label, "aria-label": label, oninput });
  watch(
    () => [get(key)],
    () => {
      if (input.value !== (get(key) ?? "")) input.value = get(key) ?? "";
    },
  );
  return input;
}

/**
 * A small button that narrows the whole page.
 * @param {string} label
 * @param {Record<string, string>} filters
 */
export function narrowButton(label, filters) {
  /** @param {Event} event */
  const onclick = (event) => {
    event.stopPropagation();
    set(filters);
  };
  return h("button.narrow", { onclick, title: `Only ${label}`, "aria-label": `Only ${label}` });
}

/**
 * The same for the values that a row has in some columns.
 * @param {Column[]} columns
 * @param {number} row
 */
export function narrowToRow(columns, row) {
  const values = columns.map((column) => column.key(row));
  const filters = Object.fromEntries(columns.map(({ name }, i) => [onlyKey(name), values[i]]));
  return columns.length > 0 && narrowButton(values.join(" "), filters);
}
