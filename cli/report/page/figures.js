// The headline figures, and the list of a plan's memories.

import { stepText } from "./axes.js";
import { report } from "./data.js";
import { button, byId, element, fillTable } from "./dom.js";
import { bytesText, count, counted, durationText, percent, readable } from "./text.js";

/** @typedef {import("./scene.js").Scene} Scene */

/** @param {Scene} scene */
function traceFigures({ picture, peak, held }) {
  const { live, sizes, times } = picture;
  const lasting = times.length ? `, over ${durationText(Number(times.at(-1)))}` : "";
  const left = picture.ends.filter((end) => end === live.length).length;
  const ratio = live[peak] ? (held / live[peak]).toFixed(3) : "–";
  return [
    ["Peak live", bytesText(live[peak]), `at ${stepText(picture, peak)}`],
    ["Peak reserved", bytesText(held), "in a replay through Millpond"],
    ["Reserved / live", ratio, `${bytesText(held - live[peak])} over the peak`],
    [
      "Allocations",
      count(sizes.length),
      `on ${counted(report.streams.length, "stream")}${lasting}`,
    ],
    ["Never freed", bytesText(live[live.length - 1]), `in ${counted(left, "block")}`],
  ];
}

/** @param {Scene} scene */
function planFigures({ picture: { height, lowerBound, sizes, parents, parts } }) {
  const over = height - lowerBound;
  const unshared = sizes.reduce((sum, size, block) => (block in parents ? sum : sum + size), 0);
  const [aliases, gapped] = [parents, parts].map((some) => count(Object.keys(some).length));
  const verdict = over ? `${percent(over, lowerBound)} more` : "no plan is smaller";
  return [
    ["Arena", bytesText(height), `${count(height)} B`],
    ["Lower bound", bytesText(lowerBound), `${count(lowerBound)} B`],
    ["Above the bound", bytesText(over), verdict],
    ["With no reuse", bytesText(unshared), `the arena is ${percent(height, unshared)} of that`],
    ["Buffers", count(sizes.length), `${aliases} aliased, ${gapped} with gaps`],
  ];
}

/** @param {Scene} scene */
export function showFigures(scene) {
  const cards = (report.isTrace ? traceFigures : planFigures)(scene).map(([term, ...values]) =>
    element("div", element("dt", term), ...values.map((value) => element("dd", value))),
  );
  byId("figures").replaceChildren(...cards);
}

/** @param {(picture: import("./data.js").Picture) => void} open The first is open already. */
export function showMemories(open) {
  const buttons = report.pictures.map((picture, index) =>
    button(readable(picture.name), () => {
      press(index);
      open(picture);
    }),
  );
  /** @param {number} chosen */
  const press = (chosen) =>
    buttons.forEach((each, index) => each.setAttribute("aria-pressed", String(index === chosen)));
  press(0);
  const rows = report.pictures.map(({ sizes, height, lowerBound }, index) => [
    buttons[index],
    count(sizes.length),
    bytesText(height),
    bytesText(lowerBound),
    percent(height - lowerBound, lowerBound),
  ]);
  fillTable("memory-table", ["Memory", "Buffers", "Arena", "Lower bound", "Above it"], rows);
  byId("memories").hidden = rows.length < 2;
}
