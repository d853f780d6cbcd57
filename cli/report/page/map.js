// The chart of where each block lies, and when.

import { areaOf, report } from "./data.js";
import { themed } from "./dom.js";
import { Plot } from "./plot.js";
import { Raster } from "./raster.js";
import { NO_BLOCK } from "./scene.js";
import { bytesText, readable } from "./text.js";

/** @typedef {import("./scene.js").Scene} Scene */

export const mapPlot = new Plot("map", (scene) => scene.bytes);

/** The painted blocks are kept while only the pointer moves. */
const painted = {
  canvas: document.createElement("canvas"),
  /** @type {Raster | undefined} */ raster: undefined,
  /** @type {unknown[]} */ inputs: [],
};

/** @param {Scene} scene */
function paintBlocks(scene) {
  const { canvas } = painted;
  const { time, bytes, axis, colouring, matches } = scene;
  const [width, height] = [mapPlot.width, mapPlot.height].map((n) =>
    Math.ceil(n * devicePixelRatio),
  );
  const windows = [time.from, time.to, bytes.from, bytes.to];
  const inputs = [...windows, axis, colouring, matches, width, height, themed("card")];
  if (inputs.some((input, index) => input !== painted.inputs[index])) {
    painted.inputs = inputs;
    painted.raster = new Raster(scene, width, height);
    Object.assign(canvas, { width, height });
    canvas.getContext("2d")?.putImageData(painted.raster.image, 0, 0);
  }
  mapPlot.pen.drawImage(canvas, 0, 0, width / devicePixelRatio, height / devicePixelRatio);
}

/** @param {Scene} scene */
function nameRoomyBlocks({ picture }) {
  const { pen } = mapPlot;
  pen.textAlign = "left";
  for (const { block, x, y, width, isDark } of painted.raster?.captions() ?? []) {
    const name = readable(picture.names[block]);
    const fits = (/** @type {string} */ text) => pen.measureText(text).width < width - 10;
    const size = bytesText(picture.sizes[block]);
    const choices = [`${name} · ${size}`, name, `${name.slice(0, 12)}…`];
    pen.fillStyle = isDark ? "#ffffff" : "#10161d";
    pen.fillText(choices.find(fits) ?? "", x + 5, y + 10);
  }
}

/** @param {number} x @param {number} y Fractions of the plot. */
export const blockAt = (x, y) => painted.raster?.blockAt(x, y) ?? NO_BLOCK;

/** `[x, y, width, height]`. @param {Scene} scene @param {number} block */
export function rectangleOf(scene, block) {
  const { begin, end, offset, size } = areaOf(scene.picture, block);
  const [x, y] = [mapPlot.x(scene, begin), mapPlot.y(scene, offset + size)];
  return [x, y, mapPlot.x(scene, end) - x, mapPlot.y(scene, offset) - y];
}

/** @param {Scene} scene */
export function drawMap(scene) {
  const { height, viewsOffset, lowerBound } = scene.picture;
  const { pen } = mapPlot;
  mapPlot.begin(scene);
  const level = mapPlot.y(scene, report.isTrace ? viewsOffset : lowerBound);
  const top = mapPlot.y(scene, height);
  pen.fillStyle = themed(report.isTrace ? "band" : "reserved-fill");
  pen.fillRect(0, top, mapPlot.width, level - top);
  paintBlocks(scene);
  nameRoomyBlocks(scene);

  if (!report.isTrace) mapPlot.line([0, top, mapPlot.width, top], "reserved");
  if ((!report.isTrace || height > viewsOffset) && level >= 0 && level <= mapPlot.height) {
    mapPlot.line([0, level, mapPlot.width, level], "ink", [2, 3]);
    if (report.isTrace)
      mapPlot.label("↑ in views: idle pages from below, mapped again", mapPlot.width, level - 18);
    else mapPlot.label(`lower bound ${bytesText(lowerBound)}`, mapPlot.width, level - 18);
  }
  mapPlot.finish(scene);
  if (scene.block !== NO_BLOCK) {
    const [x, y, across, down] = rectangleOf(scene, scene.block);
    pen.strokeStyle = themed("ink");
    pen.lineWidth = 2;
    pen.strokeRect(x - 1, y - 1, across + 2, down + 2);
  }
}
