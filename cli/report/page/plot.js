// A canvas with time across and bytes up: its geometry, axes and markers. Units are CSS pixels.

import { report } from "./data.js";
import { byId, themed } from "./dom.js";
import { bytesText, unitOf } from "./text.js";

/** @typedef {import("./scene.js").Scene} Scene */

const MARGIN = { left: 92, right: 8, top: 8, bottom: 22 };

export class Plot {
  /** @param {string} id @param {(scene: Scene) => import("./axes.js").Zoom} upright */
  constructor(id, upright) {
    this.canvas = /** @type {HTMLCanvasElement} */ (byId(id));
    this.pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    this.upright = upright;
    this.width = this.height = 1;
  }

  /** Where a pointer is, from 0 to 1 rightwards and upwards. @param {MouseEvent} event */
  fractions({ clientX, clientY }) {
    const { left, top } = this.canvas.getBoundingClientRect();
    const x = (clientX - left - MARGIN.left) / this.width;
    return [x, 1 - (clientY - top - MARGIN.top) / this.height];
  }

  /** The same point in the window. @param {number} x @param {number} y */
  inWindow(x, y) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return [left + MARGIN.left + x, top + MARGIN.top + y];
  }

  /** Held near the plot, as is `y`. @param {Scene} scene @param {number} step */
  x({ time, axis }, step) {
    return Math.min(Math.max((axis.places[step] - time.from) / time.span, -0.1), 1.1) * this.width;
  }

  /** @param {Scene} scene @param {number} bytes */
  y(scene, bytes) {
    const { to, span } = this.upright(scene);
    return Math.min(Math.max((to - bytes) / span, -0.1), 1.1) * this.height;
  }

  /**
   * Clears the canvas and draws the axes; the pen is then clipped to the plot.
   * @param {Scene} scene
   */
  begin(scene) {
    const { canvas, pen } = this;
    this.width = Math.max(canvas.clientWidth - MARGIN.left - MARGIN.right, 1);
    this.height = Math.max(canvas.clientHeight - MARGIN.top - MARGIN.bottom, 1);
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    // Whole device pixels, or the map would be blurred.
    const [left, top] = [MARGIN.left, MARGIN.top].map((at) => Math.round(at * devicePixelRatio));
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, left, top);
    pen.font = "11px system-ui, sans-serif";
    pen.textBaseline = "middle";
    this.#drawAxes(scene);
    pen.beginPath();
    pen.rect(0, 0, this.width, this.height);
    pen.clip();
  }

  /** @param {Scene} scene */
  #drawAxes(scene) {
    const { pen, width, height } = this;
    const { time, axis } = scene;
    const upright = this.upright(scene);
    const [rule, muted] = [themed("rule"), themed("muted")];
    pen.textAlign = "right";
    const levels = upright.ticks(Math.max(height / 44, 6), unitOf(upright.to, 1024));
    for (const bytes of levels.values) {
      const y = Math.round(this.y(scene, bytes));
      pen.fillStyle = rule;
      pen.fillRect(-4, y, width + 4, 1);
      pen.fillStyle = muted;
      pen.fillText(bytesText(bytes, levels.step, upright.to), -8, y, MARGIN.left - 8);
    }
    pen.fillText(axis.label, -24, height + 15);
    pen.textAlign = "center";
    const widest = pen.measureText(axis.tick(Math.floor(time.to), 1, time.to)).width;
    const { step, values } = time.ticks(width / (widest + 40));
    for (const place of values) {
      const x = ((place - time.from) / time.span) * width;
      const text = axis.tick(place, step, time.to);
      const half = pen.measureText(text).width / 2;
      pen.fillRect(Math.round(x), height, 1, 4);
      pen.fillText(
        text,
        Math.min(Math.max(x, half - 16), width + MARGIN.right - half),
        height + 15,
      );
    }
  }

  /**
   * Text on a chip, kept inside the plot.
   * @param {string} text @param {number} x @param {number} y
   */
  label(text, x, y) {
    const { pen } = this;
    const width = pen.measureText(text).width + 10;
    const left = Math.max(Math.min(x, this.width - width - 2), 2);
    const top = Math.max(Math.min(y, this.height - 18), 0);
    pen.fillStyle = `${themed("card")}e0`;
    pen.fillRect(left, top, width, 16);
    pen.fillStyle = themed("ink");
    pen.textAlign = "left";
    pen.fillText(text, left + 5, top + 9);
  }

  /** @param {number[]} ends `[x0, y0, x1, y1]` @param {string} colour @param {number[]} dashes */
  line([x0, y0, x1, y1], colour, dashes = []) {
    const { pen } = this;
    pen.strokeStyle = themed(colour);
    pen.lineWidth = 1.25;
    pen.setLineDash(dashes);
    pen.beginPath();
    pen.moveTo(x0, y0);
    pen.lineTo(x1, y1);
    pen.stroke();
    pen.setLineDash([]);
  }

  /** The middle of a step. @param {Scene} scene @param {number} step */
  middle(scene, step) {
    return Math.min((this.x(scene, step) + this.x(scene, step + 1)) / 2, this.width * 1.1);
  }

  /** The columns of pixels that have a refusal. @param {Scene} scene */
  refusals(scene) {
    const columns = report.refusals.map(({ step }) => Math.round(this.x(scene, step)));
    const inSight = columns.filter((x) => x >= 0 && x <= this.width);
    return new Set(inSight.map((x) => Math.min(Math.max(x, 2), this.width - 2)));
  }

  /** Marks the refusals, the moment, the step pointed at, and the box. @param {Scene} scene */
  finish(scene) {
    const { pen, width, height } = this;
    pen.fillStyle = themed("refused");
    for (const x of this.refusals(scene)) pen.fillRect(x - 1, 0, 3, height);
    const moment = this.middle(scene, scene.moment);
    this.line([moment, 0, moment, height], "ink", [4, 3]);
    if (scene.step !== undefined) {
      const x = this.middle(scene, scene.step);
      this.line([x, 0, x, height], "muted");
    }
    if (scene.box?.plot === this) {
      const [x0, y0, x1, y1] = scene.box.corners;
      pen.fillStyle = `${themed("ink")}40`;
      pen.fillRect(x0 * width, (1 - y0) * height, (x1 - x0) * width, (y0 - y1) * height);
    }
  }
}
