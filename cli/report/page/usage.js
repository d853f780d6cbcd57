// The chart of live bytes, under the reserved bytes or the arena.

import { stepAt } from "./axes.js";
import { report } from "./data.js";
import { themed } from "./dom.js";
import { Plot } from "./plot.js";

/** @typedef {import("./scene.js").Scene} Scene */

export const usagePlot = new Plot("usage", (scene) => scene.usage);

/**
 * Each column of pixels shows its highest step, so that no spike is lost.
 * @param {Scene} scene @param {(step: number) => number} bytesAt @param {string} colour
 */
function drawCurve(scene, bytesAt, colour) {
  const { pen, width, height } = usagePlot;
  const curve = new Path2D();
  let first = scene.time.from > scene.time.least ? stepAt(scene.axis, scene.time.from) : 0;
  for (let x = 0; x < width; x++) {
    const last = stepAt(scene.axis, scene.time.at((x + 1) / width));
    let most = 0;
    for (let step = first; step <= last; step++) most = Math.max(most, bytesAt(step));
    curve.lineTo(x, usagePlot.y(scene, most));
    curve.lineTo(x + 1, usagePlot.y(scene, most));
    first = last;
  }
  const under = new Path2D(curve);
  under.lineTo(width, height);
  under.lineTo(0, height);
  pen.fillStyle = themed(`${colour}-fill`);
  pen.fill(under);
  pen.strokeStyle = themed(colour);
  pen.lineWidth = 1.25;
  pen.lineJoin = "bevel";
  pen.stroke(curve);
}

/** @param {Scene} scene */
export function drawUsage(scene) {
  const { live, reserved, height } = scene.picture;
  usagePlot.begin(scene);
  if (live.length === 0) return;
  drawCurve(scene, (step) => (report.isTrace ? reserved[step] : height), "reserved");
  drawCurve(scene, (step) => live[step], "live");
  usagePlot.finish(scene);
  const [refused] = usagePlot.refusals(scene);
  if (refused !== undefined) usagePlot.label("refused", refused - 56, 0);
  const x = usagePlot.middle(scene, scene.moment);
  if (x >= 0 && x <= usagePlot.width) {
    usagePlot.label(scene.moment === scene.peak ? "peak" : "listed", x + 4, usagePlot.height);
  }
}
