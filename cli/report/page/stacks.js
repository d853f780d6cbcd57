// Questions about the stacks of a trace. A source line is known by a frame that lies on it.

import { report } from "./data.js";
import { readable } from "./text.js";

/** @typedef {import("./data.js").Picture} Picture */

export const hasStacks = report.sources.callers.length > 1;

/** The line that a stack blames. @param {number} stack */
export const lineOf = (stack) => report.sources.blamed[stack];

/** With the whole path. @param {number} frame */
export function placeText(frame) {
  const { files, lines } = report.sources;
  return readable(files[frame]) + (lines[frame] ? `:${lines[frame]}` : "");
}

/** @param {number} frame */
export const functionText = (frame) => readable(report.sources.functions[frame]);

/** Such as "train.py:12". @param {number} frame */
export function shortPlace(frame) {
  const place = placeText(frame);
  return place.slice(place.lastIndexOf("/") + 1) || functionText(frame) || "no stack";
}

/** Innermost first. @param {number} stack @param {number} most */
export function framesOf(stack, most) {
  const { callers, frames } = report.sources;
  const found = [];
  for (; stack !== 0 && found.length < most; stack = callers[stack]) found.push(frames[stack]);
  return found;
}

/**
 * The live blocks summed by a key of their stacks, largest first.
 * @param {import("./scene.js").Scene} scene @param {(stack: number) => number | undefined} keyOf
 */
export function totalsBy({ picture, live }, keyOf) {
  /** @type {Map<number, {key: number, blocks: number, bytes: number}>} */
  const totals = new Map();
  for (const { block, bytes } of live) {
    const key = keyOf(picture.stacks[block]);
    if (key === undefined) continue;
    const total = totals.get(key) ?? { key, blocks: 0, bytes: 0 };
    total.blocks++;
    total.bytes += bytes;
    totals.set(key, total);
  }
  return [...totals.values()].sort((a, b) => b.bytes - a.bytes);
}

/**
 * A line's live bytes at `count` even steps, the last of which is before `end`.
 * @param {Picture} picture @param {number} line @param {number} end @param {number} count
 */
export function sampleLine({ stacks, begins, ends, sizes }, line, end, count) {
  const samples = new Array(count + 1).fill(0);
  /** @param {number} step */
  const firstAfter = (step) => Math.min(Math.floor((step * count) / end), count);
  stacks.forEach((stack, block) => {
    if (lineOf(stack) !== line) return;
    samples[firstAfter(begins[block])] += sizes[block];
    samples[firstAfter(ends[block])] -= sizes[block];
  });
  for (let at = 1; at < count; at++) samples[at] += samples[at - 1];
  return samples.slice(0, count);
}
