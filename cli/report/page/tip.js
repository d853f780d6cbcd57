// The box that describes what is pointed at.

import { momentText, stepText } from "./axes.js";
import { areaOf, report, streamName, tagName } from "./data.js";
import { byId, element } from "./dom.js";
import { NO_BLOCK } from "./scene.js";
import { lineOf, shortPlace } from "./stacks.js";
import { bytesText, count, exactBytes, readable } from "./text.js";

/** @typedef {import("./data.js").Picture} Picture */

/** @param {Picture} picture @param {number} block */
function blockFacts(picture, block) {
  const { begin, end, offset, size } = areaOf(picture, block);
  const facts = [["Size", exactBytes(size)]];
  if (report.isTrace) {
    facts.push(
      ["Place", offset < picture.viewsOffset ? bytesText(offset) : "in a view"],
      ["Allocated", stepText(picture, begin)],
      ["Freed", end < picture.live.length ? stepText(picture, end) : "never"],
      ["Stream", streamName(picture.streams[block])],
    );
    if (picture.tags[block]) facts.push(["Tag", tagName(picture.tags[block])]);
    if (picture.stacks[block]) facts.push(["Source", shortPlace(lineOf(picture.stacks[block]))]);
  } else {
    const parent = picture.parents[block];
    facts.push(
      ["Offset", exactBytes(offset)],
      ["Live", `from ${stepText(picture, begin)} until ${count(picture.times[end])}`],
    );
    if (parent !== undefined) facts.push(["Alias in", readable(picture.names[parent])]);
    if (picture.parts[block]) facts.push(["Gaps", "hatched, or used by others"]);
  }
  return [...facts, ["Line", count(picture.lines[block])]];
}

/** @param {Picture} picture @param {number} step */
function stepFacts({ live, reserved, height }, step) {
  const held = report.isTrace ? reserved[step] : height;
  return [
    [report.isTrace ? "Reserved" : "Arena", exactBytes(held)],
    ["Live", exactBytes(live[step] ?? 0)],
    ["Idle", exactBytes(held - (live[step] ?? 0))],
  ];
}

/** @param {import("./scene.js").Scene} scene @param {number[]} point In the window. */
export function showTip({ picture, block, step }, [x, y]) {
  const tip = byId("tip");
  /** @param {string} title @param {string[][]} facts */
  const fill = (title, facts) => {
    const terms = facts.flatMap(([term, value]) => [element("dt", term), element("dd", value)]);
    tip.replaceChildren(element("b", title), element("dl", ...terms));
  };
  if (block !== NO_BLOCK) fill(readable(picture.names[block]), blockFacts(picture, block));
  else if (step !== undefined) fill(`At ${momentText(picture, step)}`, stepFacts(picture, step));
  else tip.replaceChildren();

  /** @param {number} at @param {number} length @param {number} room */
  const beside = (at, length, room) =>
    Math.max(at + length + 32 < room ? at + 14 : at - length - 14, 0);
  const [left, top] = [
    beside(x, tip.offsetWidth, innerWidth),
    beside(y, tip.offsetHeight, innerHeight),
  ];
  tip.style.transform = `translate(${Math.round(left)}px, ${Math.round(top)}px)`;
}
