// The colours of frames.

/**
 * @typedef {object} FrameFacts
 * @property {boolean} [isGroup] whether it stands for a thread, a state or everything
 * @property {string} [state] "running", "runnable" or "sleeping", in a graph that tells them apart
 * @property {string} [module]
 * @property {number} [kernel]
 */

/** @type {Record<string, number>} */
const STATE_HUES = { runnable: 275, sleeping: 205 };

/**
 * The languages of runtimes, by the module of their frames.
 * @type {Record<string, { name: string, hue: number } | undefined>}
 */
export const LANGUAGES = {
  "[python]": { name: "Python", hue: 105 },
  "[lua]": { name: "Lua", hue: 245 },
  "[java]": { name: "Java", hue: 152 },
};

// A change of share is drawn in full colour from this part of the larger share on.
const FULL_CHANGE = 0.5;

/** @param {string} name */
function nameHash(name) {
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = (hash * 131 + name.charCodeAt(i)) % 65521;
  return (hash % 251) / 251;
}

/**
 * Warm for native code, blue for the kernel, a hue for each language, and grey without a name.
 * Where states are told apart, running is warm, runnable purple and sleeping blue.
 * @param {string} name
 * @param {FrameFacts} facts
 * @param {boolean} dark
 */
export function frameColor(name, facts, dark) {
  const spread = nameHash(name);
  const hue = STATE_HUES[facts.state ?? ""];
  if (hue) return `hsl(${hue + 16 * spread} ${dark ? "38% 36%" : "58% 81%"})`;
  if (facts.isGroup && !facts.state) return dark ? "#3a414e" : "#dfe3ea";
  if (/^\[\w+\]$|\+0x[0-9a-f]+$/.test(name)) return `hsl(30 6% ${(dark ? 30 : 77) + 7 * spread}%)`;
  const language = LANGUAGES[facts.module ?? ""]?.hue;
  if (language && !facts.state) return `hsl(${language + 20 * spread} ${dark ? "38% 34%" : "52% 76%"})`;
  if (facts.kernel && !facts.state) return `hsl(${188 + 22 * spread} ${dark ? "52% 35%" : "62% 76%"})`;
  return dark ? `hsl(${6 + 26 * spread} 62% 41%)` : `hsl(${14 + 30 * spread} 94% ${75 - 5 * spread}%)`;
}

/**
 * From -1 to 1. Two standard errors are taken off the change, so that chance stays grey.
 * @param {number} before a share
 * @param {number} after
 * @param {number[]} rows how many each share is of
 */
export function changeStrength(before, after, [rowsBefore, rowsAfter]) {
  const mean = (before + after) / 2;
  const noise = 2 * Math.sqrt(mean * (1 - mean) * (1 / rowsBefore + 1 / rowsAfter)) || 0;
  const change = Math.max(Math.abs(after - before) - noise, 0) / Math.max(before, after) || 0;
  return Math.sign(after - before) * Math.min(change / FULL_CHANGE, 1) ** 0.7;
}

/** @param {number} strength */
export const changeTone = (strength) => (strength > 0 ? "grew" : strength < 0 ? "shrank" : "same");

/**
 * @param {number} strength
 * @param {boolean} dark
 */
export function changeColor(strength, dark) {
  const neutral = dark ? [58, 63, 74] : [228, 230, 235];
  const [red, blue] = dark
    ? [
        [190, 52, 52],
        [44, 104, 204],
      ]
    : [
        [248, 113, 106],
        [104, 164, 248],
      ];
  const mixed = (strength > 0 ? red : blue).map(
    (part, i) => neutral[i] + (part - neutral[i]) * Math.abs(strength),
  );
  return `rgb(${mixed.join(" ")})`;
}
