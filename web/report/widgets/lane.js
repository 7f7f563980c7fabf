// Draws a lane of a timeline: lines over time, or a thread's states.
import { h, svg } from "../../common/dom.js";
import { NOTHING } from "../../common/format.js";
import { onlyKey } from "../model/filters.js";
import { legendKey, narrowButton } from "./controls.js";

/** @import { Lane } from "../model/lanes.js" */

/**
 * Steps, in a box of one unit a step and 100 high.
 * @param {Float64Array} values
 * @param {(value: number) => string} y
 * @param {string} [floor] what each run of steps goes down to, if it is filled
 */
function stepPath(values, y, floor) {
  let path = "";
  values.forEach((value, step) => {
    if (!Number.isFinite(value)) return;
    const starts = !Number.isFinite(values[step - 1]);
    path += `${starts ? `M${step} ${floor ?? y(value)}` : ""}V${y(value)}H${step + 1}`;
    if (floor !== undefined && !Number.isFinite(values[step + 1])) path += `V${floor}`;
  });
  return path;
}

/** @param {Lane} lane */
function linePlot({ series, describe }) {
  const values = series.flatMap((one) => [...one.values]).filter(Number.isFinite);
  const [least, most] = [Math.min(0, ...values), Math.max(0, ...values)];
  /** @param {number} value */
  const y = (value) => (100 - (92 * (value - least)) / (most - least || 1)).toFixed(1);
  const paths = series.map(({ values }, index) => [
    series.length === 1 && svg("path", { class: "area", d: stepPath(values, y, y(0)) }),
    svg("path", { class: `line series-${index}`, d: stepPath(values, y) }),
  ]);
  return { paths, summary: `peak ${describe(most)}` };
}

/**
 * Each state is drawn up to the sum of itself and those before it, and they lie over it.
 * @param {Lane} lane
 */
function statePlot({ series }) {
  let sums = series[0].values.map(() => 0);
  const paths = series.map(({ name, values }) => {
    sums = sums.map((sum, step) => sum + values[step]);
    return svg("path", {
      class: `state ${name}`,
      d: stepPath(sums, (share) => (100 - 90 * Math.min(share, 1)).toFixed(0), "100"),
    });
  });
  return { paths: paths.reverse(), summary: "" };
}

/**
 * `read` shows the lane's highest value at a share of its width, or without one, its peak.
 * @param {Lane} lane
 */
export function drawLane(lane) {
  const { title, series, legend, tid } = lane;
  const isThread = tid !== undefined;
  const { paths, summary } = isThread ? statePlot(lane) : linePlot(lane);
  const steps = series[0].values.length;
  const box = { viewBox: `0 0 ${steps} 100`, preserveAspectRatio: "none" };
  const plot = svg(
    "svg",
    { ...box, role: "img", "aria-label": `${title}, ${summary || "its states"}` },
    paths,
  );
  const keys = legend && [
    series.map(({ name }, index) => legendKey(isThread ? name : `series-${index}`, name)),
    legend.others > 0 && h("span", {}, `and ${legend.others} more, not drawn`),
  ];
  const readout = h("span", {}, summary);
  const label = h(
    "div.label",
    {},
    h("b", { title }, isThread && narrowButton(title, { [onlyKey("tid")]: String(tid) }), title),
    readout,
  );
  /** @param {number} [share] */
  function read(share) {
    const step = Math.min(Math.floor((share ?? 0) * steps), steps - 1);
    const known = series.filter(({ values }) =>
      isThread ? values[step] > 0 : Number.isFinite(values[step]),
    );
    const [highest] = known.sort((a, b) => b.values[step] - a.values[step]);
    const text = highest ? `${lane.describe(highest.values[step])} ${highest.name}` : NOTHING;
    readout.textContent = share === undefined ? summary : text;
  }
  return {
    element: [
      h("div.lane", { class: isThread && "thread" }, label, plot),
      keys && h("div.status.legend", {}, keys),
    ],
    read,
  };
}
