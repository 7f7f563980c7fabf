// Zoom and search for a flame graph. Names reach the page only through textContent.

const CHARACTER_WIDTH = 7.3;
const SLACK = 1e-9;
const byId = (id) => document.getElementById(id);

// In preorder, so a frame comes before those that it calls.
const frames = Array.from(byId("frames").children, (element) => {
  const [title, box, label] = element.children;
  const [name, amount] = title.textContent.split("\n");
  const { depth, x, width } = element.dataset;
  return { element, box, label, name, amount, depth: +depth, x: +x, width: +width };
});
let focused = frames[0];

function covers(outer, inner) {
  return (
    outer.depth <= inner.depth &&
    outer.x <= inner.x + SLACK &&
    inner.x + inner.width <= outer.x + outer.width + SLACK
  );
}

function cut(name, pixels) {
  const room = Math.floor((pixels - 6) / CHARACTER_WIDTH);
  if (room < 3) return "";
  const characters = Array.from(name);
  return characters.length <= room ? name : characters.slice(0, room - 1).join("") + "…";
}

function zoom(target) {
  focused = target;
  const pixels = byId("frames").width.baseVal.value;
  for (const frame of frames) {
    const inside = covers(target, frame);
    const caller = !inside && covers(frame, target);
    frame.element.classList.toggle("caller", caller);
    frame.element.classList.toggle("outside", !inside && !caller);
    if (!inside && !caller) continue;
    const left = caller ? 0 : (frame.x - target.x) / target.width;
    const width = caller ? 1 : frame.width / target.width;
    frame.box.setAttribute("x", `${100 * left}%`);
    frame.box.setAttribute("width", `${100 * width}%`);
    frame.label.setAttribute("x", `${100 * left}%`);
    frame.label.textContent = cut(frame.name, width * pixels);
  }
  byId("reset").hidden = target === frames[0];
}

function search(query) {
  const matches = matcher(query, frames.map(({ name }) => name));
  let share = 0;
  let outermost = null;
  for (const frame of frames) {
    const found = query !== "" && frame.depth > 0 && matches(frame.name);
    frame.element.classList.toggle("match", found);
    if (found && !(outermost && covers(outermost, frame))) {
      outermost = frame;
      share += frame.width;
    }
  }
  byId("matched").textContent = query === "" ? "" : `Matched: ${(100 * share).toFixed(1)}%`;
}

for (const frame of frames) {
  frame.element.addEventListener("click", () => zoom(frame));
  frame.element.addEventListener("mouseenter", () => {
    byId("details").textContent = `${frame.amount}: ${frame.name}`;
  });
}
byId("frames").addEventListener("mouseleave", () => (byId("details").textContent = ""));
byId("reset").addEventListener("click", () => zoom(frames[0]));
byId("search").addEventListener("input", (event) => search(event.target.value));
window.addEventListener("scroll", () => byId("header").setAttribute("y", window.scrollY));
window.addEventListener("resize", () => zoom(focused));
window.addEventListener("keydown", (event) => {
  const asksToFind = event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey));
  if (asksToFind && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").focus();
  } else if (event.key === "Escape") {
    byId("search").value = "";
    search("");
    zoom(frames[0]);
  }
});
byId("controls").classList.add("live");
zoom(focused);
