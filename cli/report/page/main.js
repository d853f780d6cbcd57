// Puts the page together.

import { bindControls, pointAtBlock, pointAtNothing } from "./controls.js";
import { matching, report } from "./data.js";
import { byId, element, fillLegend, fillSelect, themed } from "./dom.js";
import { showFigures, showMemories } from "./figures.js";
import { drawMap, mapPlot } from "./map.js";
import { Scene } from "./scene.js";
import { showFindings, showLines, showStacks } from "./sources.js";
import { hasStacks, lineOf } from "./stacks.js";
import { showTables } from "./tables.js";
import { count, readable } from "./text.js";
import { drawUsage, usagePlot } from "./usage.js";

const search = /** @type {HTMLInputElement} */ (byId("search"));
/** @type {Scene} */
let shown;
/** What the tables describe. @type {unknown} */
let listed;
let frame = 0;

function draw() {
  drawUsage(shown);
  drawMap(shown);
  if (listed !== shown.live) {
    showTables(shown, chooseBlock);
    if (hasStacks) showLines(shown, openLine);
    showStacks(shown);
  }
  listed = shown.live;
}

function redraw() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(draw);
}

/** @param {number} block */
function chooseBlock(block) {
  mapPlot.canvas.focus();
  mapPlot.canvas.scrollIntoView({ block: "nearest" });
  shown.zoomTo(block);
  pointAtBlock(shown, block);
  redraw();
}

/** @type {import("./sources.js").Open} */
function openLine(step, line, stack) {
  shown.opened = line ? { line, stack } : undefined;
  shown.setMoment(step);
  search.value = "";
  applySearch();
}

function showLegends() {
  fillLegend("usage-legend", [
    { label: "live", colour: themed("live") },
    { label: report.isTrace ? "reserved, in a replay" : "arena", colour: themed("reserved") },
  ]);
  const hatching = "repeating-linear-gradient(135deg, var(--muted) 0 1px, transparent 1px 4px)";
  const gaps = Object.keys(shown.picture.parts).length ? [{ label: "gap", colour: hatching }] : [];
  fillLegend("map-legend", [...shown.colouring.legend(), ...gaps]);
  redraw();
}

function applySearch() {
  const { picture, opened } = shown;
  shown.matches = search.value
    ? matching(picture, search.value)
    : opened && picture.stacks.map((stack) => lineOf(stack) === opened.line);
  const found = shown.matches?.filter(Boolean).length;
  byId("found").textContent = found === undefined ? "" : `${count(found)} found`;
  redraw();
}

/** @param {import("./data.js").Picture} picture */
function openPicture(picture) {
  shown = new Scene(picture);
  showFigures(shown);
  const where = picture.name ? ` of ${readable(picture.name)}` : "";
  byId("map-title").textContent = (report.isTrace ? "Address map" : "Packing") + where;
  fillSelect("axis", shown.axes, (axis) => (shown.setAxis(axis), redraw()));
  fillSelect(
    "colouring",
    shown.colourings,
    (choice) => ((shown.colouring = choice), showLegends()),
  );
  for (const plot of [usagePlot, mapPlot]) bindControls(plot, shown, redraw);
  pointAtNothing(shown);
  applySearch();
  showLegends();
}

/** @param {boolean} dark */
function setTheme(dark) {
  document.documentElement.classList.toggle("dark", dark);
  byId("dark").setAttribute("aria-pressed", String(dark));
  if (shown) showLegends();
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setTheme(prefersDark.matches);
setTheme(prefersDark.matches);

document.title = `${readable(report.title)} – Millpond`;
byId("kind").textContent = report.isTrace ? "Millpond trace" : "Millpond plan";
byId("title").textContent = readable(report.title);
byId("warnings").append(...report.warnings.map((text) => element("li", readable(text))));
byId(report.isTrace ? "trace-notes" : "plan-notes").hidden = false;

byId("dark").onclick = () => setTheme(!document.documentElement.classList.contains("dark"));
byId("zoom-in").onclick = () => (shown.zoomTime(1 / 2), redraw());
byId("zoom-out").onclick = () => (shown.zoomTime(2), redraw());
byId("zoom-reset").onclick = () => (shown.showAll(), redraw());
byId("to-peak").onclick = () => (shown.setMoment(shown.peak), redraw());
byId("close-stacks").onclick = () => openLine(shown.moment, 0);
if (hasStacks) search.placeholder = search.ariaLabel = "Find a name, tag or line";
search.oninput = applySearch;
new ResizeObserver(redraw).observe(mapPlot.canvas);

showMemories(openPicture);
openPicture(report.pictures[0]);
showFindings(shown, openLine);
draw();
