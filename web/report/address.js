// The page's state, which lives in its address after the "#", so that reload, Back and links work.
// Controls only `set` it, and views only `watch` it.
import { keepingFocus } from "../common/dom.js";

/** @type {(() => void)[]} */
const watchers = [];
let state = new URLSearchParams(location.hash.slice(1));

function notify() {
  keepingFocus(() => {
    for (const watcher of watchers) watcher();
  });
}

addEventListener("hashchange", () => {
  state = new URLSearchParams(location.hash.slice(1));
  notify();
});

/** @param {string} key */
export const get = (key) => state.get(key) ?? undefined;

export const entries = () => [...state];

/**
 * @param {Record<string, string | undefined>} changes an undefined or empty value removes its key
 * @param {boolean} isSlight whether Back skips it, as it does each letter of a search
 */
export function set(changes, isSlight = false) {
  const before = String(state);
  for (const [key, value] of Object.entries(changes)) {
    if (value) state.set(key, value);
    else state.delete(key);
  }
  if (String(state) === before) return;
  history[isSlight ? "replaceState" : "pushState"](null, "", `#${state}`);
  notify();
}

/**
 * Calls `update` now, and whenever one of the values that `inputs` gives is another.
 * @param {() => unknown[]} inputs
 * @param {() => void} update
 */
export function watch(inputs, update) {
  let last = inputs();
  watchers.push(() => {
    const now = inputs();
    if (now.length === last.length && now.every((value, i) => value === last[i])) return;
    last = now;
    update();
  });
  update();
}
