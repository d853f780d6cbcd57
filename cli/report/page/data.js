// The report as page.cpp writes it, and questions about it.

import { byId } from "./dom.js";
import { readable } from "./text.js";

/** @typedef {{begin: number, end: number, offset: number, size: number}} Area */

/**
 * The pool of a trace, or one memory of a plan; see report.h.
 * @typedef {object} Picture
 * @property {string} name
 * @property {number} height
 * @property {number} viewsOffset
 * @property {number} lowerBound
 * @property {number[]} live For each step, as is `reserved`.
 * @property {number[]} reserved
 * @property {(number | string)[]} times
 * @property {string[]} names For each block, as are the other lists. Not yet `readable`.
 * @property {number[]} lines
 * @property {number[]} begins
 * @property {number[]} ends
 * @property {number[]} offsets
 * @property {number[]} sizes
 * @property {number[]} streams
 * @property {number[]} tags
 * @property {number[]} stacks
 * @property {Record<number, number | undefined>} parents
 * @property {Record<number, Area[] | undefined>} parts
 */

/**
 * See sources.h.
 * @typedef {object} Sources
 * @property {string[]} files For each frame, as are the next three.
 * @property {string[]} functions
 * @property {number[]} lines
 * @property {number[]} libraries
 * @property {number[]} callers For each stack, as are the rest.
 * @property {number[]} frames
 * @property {number[]} blamed
 */

/**
 * @type {{isTrace: boolean, title: string, warnings: string[], streams: string[], tags: string[],
 *         pictures: Picture[], sources: Sources,
 *         refusals: {step: number, size: number, stack: number, served: number}[],
 *         growth: {end: number, stack: number, gained: number, blocks: number}[]}}
 */
export const report = JSON.parse(byId("data").textContent ?? "");
for (const { live, reserved } of report.pictures) {
  for (const changes of [live, reserved]) {
    for (let step = 1; step < changes.length; step++) changes[step] += changes[step - 1];
  }
}

export const BLOCK_NOUN = report.isTrace ? "block" : "buffer";

/** @param {number} stream */
export const streamName = (stream) => report.streams[stream] || "none";
/** @param {number} tag */
export const tagName = (tag) => readable(report.tags[tag]) || "no tag";

/** The first step with the highest value. @param {number[]} values */
export function peakStep(values) {
  return values.reduce((best, value, step) => (value > values[best] ? step : best), 0);
}

/** @param {Picture} picture @param {number} block @returns {Area} */
export function areaOf({ begins, ends, offsets, sizes }, block) {
  return { begin: begins[block], end: ends[block], offset: offsets[block], size: sizes[block] };
}

/**
 * The blocks that hold bytes during a step, largest first.
 * @param {Picture} picture @param {number} step
 */
export function liveAt(picture, step) {
  const { begins, ends, sizes, parts } = picture;
  const found = [];
  for (let block = 0; block < sizes.length; block++) {
    if (begins[block] > step || ends[block] <= step) continue;
    const part = parts[block]?.find(({ begin, end }) => begin <= step && step < end);
    const bytes = parts[block] ? (part?.size ?? 0) : sizes[block];
    if (bytes > 0) found.push({ block, bytes });
  }
  return found.sort((a, b) => b.bytes - a.bytes);
}

/**
 * Whether each block's name, tag or source line has `words`.
 * @param {Picture} picture @param {string} words
 */
export function matching({ names, tags, stacks }, words) {
  /** @param {string} name */
  const has = (name) => readable(name).toLowerCase().includes(words.toLowerCase());
  const tagHas = report.tags.map(has);
  const { files, lines, blamed } = report.sources;
  const lineHas = files.map((file, frame) => file !== "" && has(`${file}:${lines[frame]}`));
  return names.map(
    (name, block) => tagHas[tags[block]] || lineHas[blamed[stacks[block]]] || has(name),
  );
}
