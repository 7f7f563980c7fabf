// Values as people read them.

const NOTHING = "–";
const DURATIONS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
  [1, "ns"],
];
const SIZES = [
  [2 ** 40, "TiB"],
  [2 ** 30, "GiB"],
  [2 ** 20, "MiB"],
  [2 ** 10, "KiB"],
  [1, "B"],
];
const AMOUNTS = [
  [1e12, "T"],
  [1e9, "G"],
  [1e6, "M"],
  [1e3, "k"],
  [1, ""],
];
const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

const integer = (value) => WHOLE.format(value);
const plural = (count, noun) => `${integer(count)} ${noun}${count === 1 ? "" : "s"}`;
const signed = (value, text) => (value > 0 ? "+" : value < 0 ? "−" : "") + text;
const seconds = (ns, decimals = 3) => `${(ns / 1e9).toFixed(decimals)} s`;

function percent(share) {
  if (!Number.isFinite(share)) return NOTHING;
  return share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

// A difference of two shares, in percentage points.
const points = (change) => signed(change, Math.abs(100 * change).toFixed(1));

function scaled(value, scales) {
  const [size, unit] = scales.find(([size]) => Math.abs(value) >= size * 0.9995) ?? scales.at(-1);
  return `${decimal(value / size)} ${unit}`.trim();
}

function decimal(value) {
  return Number.isInteger(value) || Math.abs(value) >= 99.95 ? integer(value) : value.toPrecision(3);
}

function amount(value, unit) {
  if (Number.isNaN(value)) return NOTHING;
  if (!Number.isFinite(value)) return String(value);
  if (unit === "ns") return scaled(value, DURATIONS);
  if (unit === "bytes") return scaled(value, SIZES);
  if (unit === "share") return percent(value);
  if (unit === "%") return percent(value / 100);
  return unit ? `${decimal(value)} ${unit}` : decimal(value);
}

// Like `amount`, but short at the cost of digits.
function brief(value, unit) {
  const isLong = Math.abs(value) >= 1e4 && Number.isFinite(value);
  if (!isLong || ["ns", "bytes", "share", "%"].includes(unit)) return amount(value, unit);
  return `${scaled(value, AMOUNTS)} ${unit ?? ""}`.trim();
}

// `value` a second. Time a second is a number of CPUs.
function rate(value, unit) {
  if (Number.isNaN(value)) return NOTHING;
  return unit === "ns" ? `${(value / 1e9).toFixed(2)} CPUs` : `${brief(value, unit)}/s`;
}
