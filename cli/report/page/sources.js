// The refused requests, the lines that keep growing, and the live bytes by source line.

import { momentText, stepText } from "./axes.js";
import { report } from "./data.js";
import { button, byId, element, fillTable } from "./dom.js";
import {
  framesOf,
  functionText,
  hasStacks,
  lineOf,
  placeText,
  sampleLine,
  shortPlace,
  totalsBy,
} from "./stacks.js";
import { shareCell } from "./tables.js";
import { bytesText, count, counted } from "./text.js";

/** @typedef {import("./scene.js").Scene} Scene */
/**
 * Lists a moment, and opens a line, with one of its stacks first.
 * @typedef {(step: number, line: number, stack?: number) => void} Open
 */

const MOST_REFUSALS = 50;
const MOST_LINES = 200;
const MOST_GROWING = 30;
const MOST_STACKS = 8;
const MOST_FRAMES = 1024;

/** @param {string} tag @param {string} className @param {(Node | string)[]} children */
const styled = (tag, className, ...children) =>
  Object.assign(element(tag, ...children), { className });

/** @param {number} line @param {() => void} action @param {string} more */
function lineCell(line, action, more = "") {
  const link = button(shortPlace(line), action);
  link.title = placeText(line);
  const where = placeText(line) && functionText(line) && `in ${functionText(line)}`;
  const note = [where, more].filter(Boolean).join(", ");
  return styled("div", "line", link, Object.assign(element("span", note), { title: note }));
}

/** The user's own calls that lead to the blamed line. @param {number} stack */
function callersText(stack) {
  const frames = framesOf(stack, MOST_FRAMES);
  const blamed = placeText(lineOf(stack));
  const callers = frames
    .slice(frames.findIndex((frame) => placeText(frame) === blamed) + 1)
    .filter((frame) => !report.sources.libraries[frame] && report.sources.lines[frame]);
  return callers.length ? `from ${callers.slice(0, 3).map(shortPlace).join(" ← ")}` : "";
}

/** @param {Scene} scene @param {number} line @param {number} end */
function trendCell({ picture }, line, end) {
  const samples = sampleLine(picture, line, end, 24);
  const most = Math.max(...samples, 1);
  const bars = samples.map((bytes) => {
    const bar = element("i");
    bar.style.height = `${(100 * bytes) / most}%`;
    return bar;
  });
  return styled("span", "trend", ...bars);
}

/** @param {Scene} scene @param {Open} open */
function showRefusals({ picture }, open) {
  const items = report.refusals.slice(0, MOST_REFUSALS).map(({ step, size, stack, served }) => {
    const last = Math.max(step - 1, 0);
    const live = bytesText(step ? picture.live[last] : 0);
    const outcome = served ? " A retry was served." : "";
    return element(
      "li",
      element("b", `Refused ${bytesText(size)}`),
      ` after ${stepText(picture, last)}, with ${live} live.${outcome} `,
      button(stack ? shortPlace(lineOf(stack)) : "List that moment", () =>
        open(last, lineOf(stack), stack),
      ),
    );
  });
  const rest = report.refusals.length - items.length;
  byId("refusals").append(...items, ...(rest ? [element("li", `And ${count(rest)} more.`)] : []));
}

/** What does not depend on the moment. @param {Scene} scene @param {Open} open */
export function showFindings(scene, open) {
  showRefusals(scene, open);
  byId("sources").hidden = !hasStacks;
  const { growth } = report;
  const rows = growth
    .slice(0, MOST_GROWING)
    .map(({ stack, end, gained, blocks }) => [
      lineCell(lineOf(stack), () => open(end - 1, lineOf(stack), stack), callersText(stack)),
      trendCell(scene, lineOf(stack), end),
      `+${bytesText(gained)}`,
      count(blocks),
    ]);
  if (rows.length) fillTable("growing", ["Line", "Live bytes", "Gained", "Blocks"], rows);
  byId("growing-title").textContent = growth.length
    ? `${counted(growth.length, "line")} ${growth.length > 1 ? "keep" : "keeps"} growing`
    : "No line keeps growing";
  byId("growing-card").classList.toggle("found", growth.length > 0);
}

/** @param {Scene} scene @param {Open} open */
export function showLines(scene, open) {
  const { picture, moment } = scene;
  const when = `${moment === scene.peak ? "the peak, " : ""}${momentText(picture, moment)}`;
  byId("lines-title").textContent = `Live bytes by source line at ${when}`;
  const totals = totalsBy(scene, lineOf);
  /** @param {Node | string} name @param {number} blocks @param {number} bytes */
  const row = (name, blocks, bytes) => [
    name,
    count(blocks),
    bytesText(bytes),
    shareCell(scene, bytes),
  ];
  const rest = totals.splice(MOST_LINES);
  const rows = totals.map(({ key, blocks, bytes }) =>
    row(
      lineCell(key, () => open(moment, key)),
      blocks,
      bytes,
    ),
  );
  /** @param {"blocks" | "bytes"} field */
  const sum = (field) => rest.reduce((all, total) => all + total[field], 0);
  if (rest.length) rows.push(row(counted(rest.length, "other"), sum("blocks"), sum("bytes")));
  fillTable("by-line", ["Line", "Blocks", "Live", "Share"], rows);
}

/** @param {number} stack */
function frameList(stack) {
  const blamed = placeText(lineOf(stack));
  const items = framesOf(stack, MOST_FRAMES).map((frame) => {
    const kind = report.sources.libraries[frame] ? "library" : "";
    const text = [placeText(frame), functionText(frame)].filter(Boolean).join(" in ");
    return styled("li", blamed && placeText(frame) === blamed ? "blamed" : kind, text);
  });
  return element("ol", ...items);
}

/** The stacks of the line that is open, by what they hold at the moment. @param {Scene} scene */
export function showStacks(scene) {
  const { line, stack: first } = scene.opened ?? {};
  byId("stacks").hidden = !line;
  if (!line) return;
  const totals = totalsBy(scene, (stack) => (lineOf(stack) === line ? stack : undefined));
  if (first) {
    const at = totals.findIndex(({ key }) => key === first);
    totals.unshift(at < 0 ? { key: first, blocks: 0, bytes: 0 } : totals.splice(at, 1)[0]);
  }
  byId("stacks-title").textContent =
    `${counted(totals.length, "stack")} through ${placeText(line) || functionText(line)}`;
  const parts = totals.slice(0, MOST_STACKS).map(({ key, blocks, bytes }, index) => {
    const summary = `${bytesText(bytes)} live in ${counted(blocks, "block")} ${callersText(key)}`;
    const part = element("details", element("summary", summary), frameList(key));
    return Object.assign(part, { open: index === 0 });
  });
  byId("stack-list").replaceChildren(...parts);
}
