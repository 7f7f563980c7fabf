// Building elements. Text reaches the page only as text nodes and attribute values.

/** @typedef {Node | string | false | 0 | null | undefined | readonly unknown[]} Content */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/**
 * Replaces what `element` holds. Lists are flattened, and what is absent or false is left out.
 * @template {Element} E
 * @param {E} element
 * @param {...Content} children
 */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of /** @type {unknown[]} */ (children).flat(8)) {
    if (child) element.append(/** @type {Node | string} */ (child));
  }
  return element;
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes those that are functions listen to an event, as `onclick`
 * @param {Content[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== false) element.setAttribute(name, String(value));
  }
  return fill(element, children);
}

/**
 * @template {string} Tag
 * @param {Tag} tag it may carry classes, as in "div.card.wide"
 * @param {Attributes} attributes
 * @param {...Content} children
 * @returns {Tag extends keyof HTMLElementTagNameMap ? HTMLElementTagNameMap[Tag] : HTMLElement}
 */
export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = build(document.createElement(name), attributes, children);
  if (classes.length) element.classList.add(...classes);
  return /** @type {any} */ (element);
}

/**
 * @param {string} name
 * @param {Attributes} attributes
 * @param {...Content} children
 */
export function svg(name, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);
}

const FOCUSABLE = "button, input, select, summary, [tabindex='0']";

/**
 * Runs `change`. If that removes or hides what has the focus, the focus goes to what took its
 * place, or else to the nearest control.
 * @param {() => void} change
 */
export function keepingFocus(change) {
  const focused = document.activeElement;
  /** @type {{ parent: Element, index: number }[]} */
  const path = [];
  for (let child = focused; child?.parentElement; child = child.parentElement) {
    path.push({ parent: child.parentElement, index: [...child.parentElement.children].indexOf(child) });
  }
  change();
  /** @param {Element | null} element */
  const isShown = (element) =>
    element !== null && element !== document.body && element.getClientRects().length > 0;
  if (focused === document.body || isShown(document.activeElement)) return;
  for (const { parent, index } of path) {
    for (const scope of [parent.children[index], parent]) {
      if (!scope?.isConnected) continue;
      const next = [scope, ...scope.querySelectorAll(FOCUSABLE)].find(
        (one) => one.matches(FOCUSABLE) && isShown(one),
      );
      if (next instanceof HTMLElement) return next.focus({ preventScroll: true });
    }
  }
}
