// What the reader has chosen to see of one picture.

import { Zoom, timeAxes } from "./axes.js";
import { colourings } from "./colours.js";
import { areaOf, liveAt, peakStep, report } from "./data.js";

export const NO_BLOCK = -1;
/** Keeps the highest line off the edge of a plot. */
const HEADROOM = 1.04;

/** @param {import("./axes.js").TimeAxis} axis */
const wholeTime = ({ places }) => new Zoom(places[0], places[places.length - 1], 4);

export class Scene {
  /** @param {import("./data.js").Picture} picture */
  constructor(picture) {
    this.picture = picture;
    this.axes = timeAxes(picture);
    this.axis = this.axes[0];
    this.colourings = colourings(picture);
    this.colouring = this.colourings[0];
    this.time = wholeTime(this.axis);
    this.bytes = new Zoom(0, picture.height * (report.isTrace ? 1 : HEADROOM), 16);
    this.peak = peakStep(picture.live);
    /** The most that the pool reserves, or the arena. */
    this.held = picture.reserved[peakStep(picture.reserved)] ?? picture.height;
    this.usage = new Zoom(0, this.held * HEADROOM, 1);
    /** The step that the tables describe, and its blocks. */
    this.moment = this.peak;
    this.live = liveAt(picture, this.moment);
    /** What is pointed at. */
    this.block = NO_BLOCK;
    /** @type {number | undefined} */
    this.step = undefined;
    /** For each block, during a search. @type {boolean[] | undefined} */
    this.matches = undefined;
    /** Whose stacks are shown. @type {{line: number, stack?: number} | undefined} */
    this.opened = undefined;
    /**
     * Being dragged out, in fractions of a plot.
     * @type {{plot: object, corners: number[]} | undefined}
     */
    this.box = undefined;
  }

  /** @param {import("./axes.js").TimeAxis} axis */
  setAxis(axis) {
    this.axis = axis;
    this.time = wholeTime(axis);
  }

  /** @param {number} step */
  setMoment(step) {
    this.moment = Math.max(Math.min(step, this.picture.live.length - 1), 0);
    this.live = liveAt(this.picture, this.moment);
    this.time.reveal(this.axis.places[this.moment]);
  }

  /** About the moment, if that is in sight. @param {number} factor */
  zoomTime(factor) {
    const [start, end = start] = this.axis.places.slice(this.moment, this.moment + 2);
    const fraction = ((start + end) / 2 - this.time.from) / this.time.span;
    this.time.scale(factor, fraction >= 0 && fraction <= 1 ? fraction : 0.5);
  }

  showAll() {
    this.time.reset();
    this.bytes.reset();
  }

  /** @param {number} block */
  zoomTo(block) {
    const { begin, end, offset, size } = areaOf(this.picture, block);
    const [from, to] = [this.axis.places[begin], this.axis.places[end]];
    this.time.show(2 * from - to, 2 * to - from);
    this.bytes.show(offset - 2 * size, offset + 3 * size);
    this.block = block;
  }
}
