// The visible part of each axis, and where steps and ticks lie on it.

import { report } from "./data.js";
import { count, durationText } from "./text.js";

/** @typedef {import("./data.js").Picture} Picture */

/** A window on `[least, most]`. */
export class Zoom {
  /** @param {number} least @param {number} most @param {number} narrowest */
  constructor(least, most, narrowest) {
    this.least = this.from = least;
    this.most = this.to = Math.max(most, least + 1);
    // Any narrower, and floating point could not tell the pixels apart.
    this.narrowest = Math.max(narrowest, Math.max(-least, most) * 2 ** -40);
  }

  get span() {
    return this.to - this.from;
  }

  get isWhole() {
    return this.span >= this.most - this.least;
  }

  /** @param {number} fraction Of the window. */
  at(fraction) {
    return this.from + fraction * this.span;
  }

  /** @param {number} from @param {number} to */
  show(from, to) {
    const span = Math.min(Math.max(to - from, this.narrowest), this.most - this.least);
    this.from = Math.max(Math.min((from + to - span) / 2, this.most - span), this.least);
    this.to = this.from + span;
  }

  /** @param {number} factor Below 1 zooms in. @param {number} fraction What stays in place. */
  scale(factor, fraction = 0.5) {
    const span = Math.max(this.span * factor, this.narrowest);
    const from = this.at(fraction) - fraction * span;
    this.show(from, from + span);
  }

  /** @param {number} fraction */
  pan(fraction) {
    this.show(this.at(fraction), this.at(fraction + 1));
  }

  /** @param {number} value */
  reveal(value) {
    if (value < this.from || value >= this.to) this.pan((value - this.from) / this.span - 0.5);
  }

  reset() {
    this.show(this.least, this.most);
  }

  /** About `wanted` values that are round in `unit`. @param {number} wanted @param {number} unit */
  ticks(wanted, unit = 1) {
    const rough = Math.max(this.span / Math.max(wanted, 1), 1);
    const power = unit * 10 ** Math.floor(Math.log10(rough / unit));
    const step = power * ([1, 2, 5].find((times) => times * power >= rough) ?? 10);
    const values = [];
    for (let n = Math.ceil(this.from / step); n * step <= this.to; n++) values.push(n * step + 0);
    return { step, values };
  }
}

/**
 * @typedef {object} TimeAxis
 * @property {string} label
 * @property {number[]} places Where each step starts, and then where the last one ends.
 * @property {(value: number, step: number, most: number) => string} tick
 */

/** The ways to lay out the steps, best first. @param {Picture} picture @returns {TimeAxis[]} */
export function timeAxes({ live, times }) {
  const evenly = Array.from({ length: live.length + 1 }, (_, step) => step);
  const isExact = times.length > 0 && times.every((time) => typeof time === "number");
  if (report.isTrace) {
    const events = { label: "Event", places: evenly, tick: count };
    if (times.length === 0) return [events];
    return [events, { label: "Time", places: times.map(Number), tick: durationText }];
  }
  /** @type {TimeAxis} */
  const even = { label: "Even steps", places: evenly, tick: (step) => count(times[step] ?? 0) };
  const fits = isExact && Math.max(-times[0], Number(times.at(-1))) < 2 ** 40;
  return fits ? [{ label: "Time", places: times.map(Number), tick: count }, even] : [even];
}

/** The step at a place, or the nearest. @param {TimeAxis} axis @param {number} place */
export function stepAt({ places }, place) {
  let [low, high] = [0, places.length - 2];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (places[middle] <= place) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** @param {Picture} picture @param {number} step */
export function stepText({ times }, step) {
  if (!report.isTrace) return `time ${count(times[step] ?? 0)}`;
  return `event ${count(step)}${times.length ? ` (${durationText(Number(times[step]))})` : ""}`;
}

/** A step of a plan may last many times. @param {Picture} picture @param {number} step */
export function momentText(picture, step) {
  const [first = 0, next = 0] = picture.times.slice(step, step + 2);
  const last = BigInt(next) - 1n;
  if (report.isTrace || last <= BigInt(first)) return stepText(picture, step);
  return `times ${count(first)} to ${count(String(last))}`;
}
