// What is live at the chosen moment: the largest blocks, and totals by stream and by tag.

import { momentText } from "./axes.js";
import { BLOCK_NOUN, areaOf, report, streamName, tagName } from "./data.js";
import { button, byId, element, fillTable } from "./dom.js";
import { hasStacks, lineOf, shortPlace } from "./stacks.js";
import { bytesText, count, counted, percent, readable } from "./text.js";

/** @typedef {import("./scene.js").Scene} Scene */

const MOST_ROWS = 15;

/** @param {Scene} scene @param {number} bytes */
export function shareCell({ picture, moment }, bytes) {
  const bar = element("span");
  bar.className = "share";
  bar.style.width = `${(48 * bytes) / picture.live[moment]}px`;
  return element("span", bar, percent(bytes, picture.live[moment]));
}

/**
 * @param {Scene} scene @param {"stream" | "tag"} kind @param {number[]} keys
 * @param {(key: number) => string} nameOf
 */
function showTotals(scene, kind, keys, nameOf) {
  /** @type {Map<number, {name: string, blocks: number, bytes: number}>} */
  const byKey = new Map();
  for (const { block, bytes } of scene.live) {
    const total = byKey.get(keys[block]) ?? { name: nameOf(keys[block]), blocks: 0, bytes: 0 };
    total.blocks++;
    total.bytes += bytes;
    byKey.set(keys[block], total);
  }
  const totals = [...byKey.values()].sort((a, b) => b.bytes - a.bytes);
  if (totals.length > MOST_ROWS) {
    const rest = totals.splice(MOST_ROWS - 1);
    /** @param {"blocks" | "bytes"} field */
    const sum = (field) => rest.reduce((all, total) => all + total[field], 0);
    totals.push({
      name: counted(rest.length, "other"),
      blocks: sum("blocks"),
      bytes: sum("bytes"),
    });
  }
  const rows = totals.map(({ name, blocks, bytes }) => [
    Object.assign(element("span", name), { title: name }),
    count(blocks),
    bytesText(bytes),
    shareCell(scene, bytes),
  ]);
  fillTable(`by-${kind}`, [kind === "tag" ? "Tag" : "Stream", "Blocks", "Live", "Share"], rows);
}

/** @param {Scene} scene @param {number} block */
function otherCells({ picture }, block) {
  const { begin, end, offset } = areaOf(picture, block);
  if (report.isTrace) {
    const freed = end < picture.live.length ? count(end) : "never";
    const owners = [streamName(picture.streams[block]), tagName(picture.tags[block])];
    if (hasStacks) owners.unshift(shortPlace(lineOf(picture.stacks[block])));
    return [...owners, count(begin), freed];
  }
  const parent = picture.parents[block];
  const alias = parent === undefined ? "–" : readable(picture.names[parent]);
  return [bytesText(offset), alias, count(picture.times[begin]), count(picture.times[end])];
}

/** @param {Scene} scene @param {(block: number) => void} choose */
export function showTables(scene, choose) {
  const { picture, moment, live } = scene;
  const when = `${moment === scene.peak ? "the peak, " : ""}${momentText(picture, moment)}`;
  byId("moment-title").textContent = `Largest ${BLOCK_NOUN}s live at ${when}`;
  byId("to-peak").toggleAttribute("disabled", moment === scene.peak);

  const rows = live
    .slice(0, MOST_ROWS)
    .map(({ block, bytes }) => [
      button(readable(picture.names[block]), () => choose(block)),
      bytesText(bytes),
      shareCell(scene, bytes),
      ...otherCells(scene, block),
    ]);
  const others = report.isTrace
    ? [...(hasStacks ? ["Source"] : []), "Stream", "Tag", "Allocated", "Freed"]
    : ["Offset", "Alias in", "From", "Until"];
  fillTable("largest", ["Id", "Size", "Share", ...others], rows);
  byId("rest").textContent =
    `${bytesText(picture.live[moment] ?? 0)} live in ${counted(live.length, BLOCK_NOUN)}.`;

  byId("totals").hidden = !report.isTrace;
  if (report.isTrace) {
    showTotals(scene, "stream", picture.streams, streamName);
    showTotals(scene, "tag", picture.tags, tagName);
  }
}
