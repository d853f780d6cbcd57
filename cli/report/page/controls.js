// Turns the pointer and the keyboard into changes of the scene.

import { stepAt } from "./axes.js";
import { blockAt, mapPlot, rectangleOf } from "./map.js";
import { NO_BLOCK } from "./scene.js";
import { showTip } from "./tip.js";

/** @typedef {import("./scene.js").Scene} Scene */
/** @typedef {import("./plot.js").Plot} Plot */

/** A press that moves fewer pixels than this is a click. */
const DRAG_PIXELS = 4;

/** @param {Scene} scene */
export function pointAtNothing(scene) {
  scene.block = NO_BLOCK;
  scene.step = undefined;
  showTip(scene, [0, 0]);
}

/** @param {Scene} scene @param {number} block */
export function pointAtBlock(scene, block) {
  scene.block = block;
  scene.bytes.reveal(scene.picture.offsets[block] + scene.picture.sizes[block] / 2);
  const [, y, , height] = rectangleOf(scene, block);
  showTip(scene, mapPlot.inWindow(mapPlot.middle(scene, scene.moment), y + height / 2));
}

/** @param {Plot} plot @param {Scene} scene @param {() => void} redraw */
function bindPointer(plot, scene, redraw) {
  const { canvas } = plot;
  const isMap = plot === mapPlot;
  /** @type {{start: PointerEvent, last: number[], moved: boolean} | undefined} */
  let drag;

  /** @param {MouseEvent} event */
  const hover = (event) => {
    const [x, y] = plot.fractions(event);
    if (Math.min(x, y) < 0 || Math.max(x, y) > 1) return pointAtNothing(scene);
    scene.block = isMap ? blockAt(x, y) : NO_BLOCK;
    scene.step = stepAt(scene.axis, scene.time.at(x));
    showTip(scene, [event.clientX, event.clientY]);
  };
  /** @param {PointerEvent} event */
  const move = (event) => {
    if (!drag) return hover(event);
    const { start, last } = drag;
    drag.moved ||= Math.hypot(event.x - start.x, event.y - start.y) >= DRAG_PIXELS;
    if (!drag.moved) return;
    pointAtNothing(scene);
    const [x, y] = (drag.last = plot.fractions(event));
    if (start.shiftKey) {
      const [x0, y0] = plot.fractions(start);
      scene.box = { plot, corners: isMap ? [x0, y0, x, y] : [x0, 0, x, 1] };
    } else {
      scene.time.pan(last[0] - x);
      if (isMap) scene.bytes.pan(last[1] - y);
    }
  };
  const release = () => {
    if (scene.box) {
      const [x0, y0, x1, y1] = scene.box.corners;
      scene.time.show(scene.time.at(Math.min(x0, x1)), scene.time.at(Math.max(x0, x1)));
      scene.bytes.show(scene.bytes.at(Math.min(y0, y1)), scene.bytes.at(Math.max(y0, y1)));
    } else if (drag && !drag.moved && drag.last[0] >= 0) {
      scene.setMoment(stepAt(scene.axis, scene.time.at(drag.last[0])));
      hover(drag.start);
    }
  };
  /** @param {WheelEvent} event */
  const wheel = (event) => {
    const [x, y] = plot.fractions(event);
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    const turn = pixels * (event.shiftKey ? event.deltaY || event.deltaX : event.deltaY);
    const zoom = isMap && (x < 0 || event.shiftKey) ? scene.bytes : scene.time;
    if (!event.shiftKey && Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      scene.time.pan((pixels * event.deltaX) / plot.width);
    } else if (turn > 0 && zoom.isWhole && !event.ctrlKey) {
      return; // With nothing left to zoom out of, the page scrolls.
    } else {
      zoom.scale(2 ** (turn / 240), zoom === scene.bytes ? y : Math.max(x, 0));
    }
    event.preventDefault();
    pointAtNothing(scene);
  };

  canvas.onpointerdown = (start) => {
    if (start.button !== 0) return;
    canvas.setPointerCapture(start.pointerId);
    drag = { start, last: plot.fractions(start), moved: false };
  };
  canvas.onpointermove = (event) => (move(event), redraw());
  canvas.onpointerup = release;
  canvas.onlostpointercapture = () => ((drag = scene.box = undefined), redraw());
  canvas.onpointerleave = canvas.onblur = () => (pointAtNothing(scene), redraw());
  canvas.ondblclick = () => (scene.showAll(), redraw());
  canvas.onwheel = (event) => (wheel(event), redraw());
}

/** @param {Plot} plot @param {Scene} scene @param {() => void} redraw */
function bindKeys(plot, scene, redraw) {
  /** @param {number} by */
  const moveMoment = (by) => {
    const { axis, time } = scene;
    // At least a step, and far enough to see.
    const far = stepAt(axis, axis.places[scene.moment] + (by * time.span) / 100);
    scene.setMoment(scene.moment + by * Math.max(by * (far - scene.moment), 1));
    scene.step = scene.moment;
    showTip(scene, plot.inWindow(plot.middle(scene, scene.moment), 0));
  };
  /** @param {number} from A block. @param {number} by */
  const nextBlock = (from, by) => {
    const at = scene.live.findIndex(({ block }) => block === from);
    const next = scene.live.at(at < 0 ? Math.min(by, 0) : (at + by) % scene.live.length);
    scene.time.reveal(scene.axis.places[scene.moment]);
    if (next) pointAtBlock(scene, next.block);
  };
  /** @type {Record<string, ((block: number) => void) | undefined>} */
  const actions = {
    "+": () => scene.zoomTime(1 / 2),
    "=": () => scene.zoomTime(1 / 2),
    "-": () => scene.zoomTime(2),
    w: () => scene.bytes.scale(1 / 2),
    s: () => scene.bytes.scale(2),
    arrowleft: () => scene.time.pan(-0.2),
    arrowright: () => scene.time.pan(0.2),
    arrowup: () => scene.bytes.pan(0.2),
    arrowdown: () => scene.bytes.pan(-0.2),
    0: () => scene.showAll(),
    ",": () => moveMoment(-1),
    ".": () => moveMoment(1),
    n: (block) => nextBlock(block, 1),
    p: (block) => nextBlock(block, -1),
    escape: () => {},
  };
  plot.canvas.onkeydown = (event) => {
    const action = actions[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    const { block } = scene;
    pointAtNothing(scene);
    action(block);
    redraw();
  };
}

/**
 * Replaces any earlier binding.
 * @param {Plot} plot @param {Scene} scene @param {() => void} redraw
 */
export function bindControls(plot, scene, redraw) {
  bindPointer(plot, scene, redraw);
  bindKeys(plot, scene, redraw);
}
