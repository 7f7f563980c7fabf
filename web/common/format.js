// Values as people read them.

export const NOTHING = "–";
/** @type {[number, string][]} */
const DURATIONS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
  [1, "ns"],
];
/** @type {[number, string][]} */
const SIZES = [
  [2 ** 40, "TiB"],
  [2 ** 30, "GiB"],
  [2 ** 20, "MiB"],
  [2 ** 10, "KiB"],
  [1, "B"],
];
/** @type {[number, string][]} */
const AMOUNTS = [
  [1e12, "T"],
  [1e9, "G"],
  [1e6, "M"],
  [1e3, "k"],
  [1, ""],
];
const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

/** @param {number | bigint} value */
export const integer = (value) => WHOLE.format(value);
/**
 * @param {number} count
 * @param {string} noun
 */
export const plural = (count, noun) => `${integer(count)} ${noun}${Math.round(count) === 1 ? "" : "s"}`;
/**
 * @param {number} value
 * @param {string} text
 */
const signed = (value, text) => (value > 0 ? "+" : value < 0 ? "−" : "") + text;
/** @param {number} ns */
export const seconds = (ns, decimals = 3) => `${(ns / 1e9).toFixed(decimals)} s`;

/** @param {number} share */
export function percent(share) {
  if (!Number.isFinite(share)) return NOTHING;
  return share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

/**
 * A difference of two shares, in percentage points.
 * @param {number} change
 */
export const points = (change) => signed(change, Math.abs(100 * change).toFixed(1));

/**
 * @param {number} value
 * @param {[number, string][]} scales
 */
function scaled(value, scales) {
  const [size, unit] = scales.find(([size]) => Math.abs(value) >= size * 0.9995) ?? scales[scales.length - 1];
  return `${decimal(value / size)} ${unit}`.trim();
}

/** @param {number} value */
function decimal(value) {
  return Number.isInteger(value) || Math.abs(value) >= 99.95 ? integer(value) : value.toPrecision(3);
}

/**
 * @param {number} value
 * @param {string} [unit]
 */
export function amount(value, unit) {
  if (Number.isNaN(value)) return NOTHING;
  if (!Number.isFinite(value)) return String(value);
  if (unit === "ns") return scaled(value, DURATIONS);
  if (unit === "bytes") return scaled(value, SIZES);
  if (unit === "share") return percent(value);
  if (unit === "%") return percent(value / 100);
  return unit ? `${decimal(value)} ${unit}` : decimal(value);
}

/**
 * Like `amount`, but short at the cost of digits.
 * @param {number} value
 * @param {string} [unit]
 */
export function brief(value, unit) {
  const isLong = Math.abs(value) >= 1e4 && Number.isFinite(value);
  if (!isLong || ["ns", "bytes", "share", "%"].includes(unit ?? "")) return amount(value, unit);
  return `${scaled(value, AMOUNTS)} ${unit ?? ""}`.trim();
}

/**
 * `value` a second. Time a second is a number of CPUs.
 * @param {number} value
 * @param {string} [unit]
 */
export function rate(value, unit) {
  if (Number.isNaN(value)) return NOTHING;
  return unit === "ns" ? `${(value / 1e9).toFixed(2)} CPUs` : `${brief(value, unit)}/s`;
}

/**
 * A label for a box that has room for so many characters.
 * @param {string} name
 * @param {number} room
 */
export function shortened(name, room) {
  if (room < 3) return "";
  const characters = Array.from(name.slice(0, 2 * room + 2));
  return characters.length <= room ? name : `${characters.slice(0, room - 1).join("")}…`;
}
