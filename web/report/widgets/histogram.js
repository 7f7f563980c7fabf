// Histograms, and the bins for them.
import { fill, h } from "../../common/dom.js";
import { amount, brief, integer, percent, plural } from "../../common/format.js";
import { note } from "./controls.js";

/** @typedef {{ from: number, to: number, count: number }} Bin */

const MOST_BIN_LABELS = 5;

/**
 * The unit if a value's own text shows it, as that of a time or a size does.
 * @param {string} [unit]
 */
export const shortUnit = (unit) => (unit === "ns" || unit === "bytes" ? unit : undefined);

/**
 * @param {Bin[]} bins
 * @param {string} [unit]
 */
export function histogram(bins, unit) {
  if (bins.length === 0) return note("No values here.");
  const most = Math.max(...bins.map((bin) => bin.count));
  const total = bins.reduce((sum, bin) => sum + bin.count, 0);
  const every = Math.ceil(bins.length / MOST_BIN_LABELS);
  const bare = shortUnit(unit);
  const readout = h(
    "div.status",
    {},
    h("span", {}, plural(total, "value") + (unit && !bare ? `, in ${unit}` : "")),
  );
  const bars = bins.map(({ from, to, count }, index) => {
    const text = `${amount(from, bare)} to ${amount(to, unit)}: ${integer(count)} (${percent(count / total)})`;
    // A single value in the tail must still be seen.
    const style = `height: ${count ? `max(2px, ${(100 * count) / most}%)` : 0}`;
    const attributes = {
      role: "img",
      "aria-label": text,
      onmouseenter: () => fill(readout, h("b", {}, text)),
    };
    return h("div", attributes, h("i", { style }), index % every === 0 && h("span", {}, brief(from, bare)));
  });
  return [readout, h("div.histogram", {}, bars)];
}

/**
 * The edges of bins by powers of two, each in parts, so that `least` to `most` has about 40.
 * @param {number} least
 * @param {number} most
 */
export function binEdges(least, most) {
  const first = Math.floor(Math.log2(Math.max(least, 1)));
  const octaves = Math.floor(Math.log2(Math.max(most, 1))) - first + 1;
  const parts = Math.min(octaves <= 12 ? 4 : octaves <= 24 ? 2 : 1, 2 ** (first + 2));
  const edges = least < 1 ? [Math.min(least, 0)] : [];
  for (let power = 2 ** first; power <= 2 * most; power *= 2) {
    const step = Math.max(power / parts, 1);
    for (let edge = power; edge < 2 * power; edge += step) edges.push(edge);
  }
  return [...edges.filter((edge) => edge <= most), edges.find((edge) => edge > most) ?? 1];
}

/**
 * How many of the sorted `values` are below `limit`.
 * @param {Float64Array} values
 * @param {number} limit
 */
function rankOf(values, limit) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] < limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * @param {Float64Array} values sorted
 * @param {number[]} edges
 * @returns {Bin[]}
 */
export function binsOf(values, edges) {
  return edges
    .slice(1)
    .map((to, i) => ({ from: edges[i], to, count: rankOf(values, to) - rankOf(values, edges[i]) }));
}
