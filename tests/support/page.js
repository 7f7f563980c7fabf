// What the specs' scripts in a page can use.
// biome-ignore-all lint/correctness/noUnusedVariables: those scripts follow this text

/** @param {string} selector */
const all = (selector) => [...document.querySelectorAll(selector)];

/** @param {string} selector */
const text = (selector) => document.querySelector(selector).textContent;

/** @param {string} selector */
const rows = (selector) =>
  all(`${selector} tbody tr`).map((row) => [...row.cells].map((cell) => cell.textContent));

const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));

/** Waits until a report or an SVG is drawn, and gives the milliseconds that took. */
async function drawn() {
  while (!document.querySelector("main, .note, #controls.live")) await frame();
  await frame();
  return performance.now();
}

/** All the data that the page holds, as text. */
function unpacked() {
  const pieces = text("#data")
    .split("\n")
    .map((line) => {
      const bytes = Uint8Array.from(atob(line), (character) => character.charCodeAt(0));
      return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();
    });
  return Promise.all(pieces).then((texts) => texts.join(""));
}
