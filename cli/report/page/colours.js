// The ways to sort blocks into colours.

import { report, streamName, tagName } from "./data.js";
import { themed } from "./dom.js";
import { hasStacks, lineOf, shortPlace } from "./stacks.js";
import { bytesText } from "./text.js";

/**
 * @typedef {object} Colouring
 * @property {string} label
 * @property {(block: number) => number} groupOf An index into the legend.
 * @property {() => {label: string, colour: string}[]} legend In the present theme.
 */

const SIZE_BANDS = 6;

/**
 * Each band is a quarter of the size of the next, down from the largest block.
 * @param {import("./data.js").Picture} picture @returns {Colouring}
 */
function bySize({ sizes, parents }) {
  const largest = sizes.reduce((a, b) => Math.max(a, b), 1);
  const top = Math.max(Math.floor(Math.log2(largest) / 2), SIZE_BANDS - 1);
  const floors = Array.from(
    { length: SIZE_BANDS },
    (_, band) => 4 ** (top + 1 - SIZE_BANDS + band),
  );
  /** @param {number} band */
  const name = (band) => `${band ? "≥" : "<"} ${bytesText(floors[band || 1], Infinity)}`;
  const hasAliases = Object.keys(parents).length > 0;
  return {
    label: "Size",
    groupOf(block) {
      if (hasAliases && parents[block] !== undefined) return SIZE_BANDS;
      let band = SIZE_BANDS - 1;
      while (band > 0 && sizes[block] < floors[band]) band--;
      return band;
    },
    legend: () => [
      ...themed("ramp")
        .split(" ")
        .map((colour, band) => ({ label: name(band), colour })),
      ...(hasAliases ? [{ label: "alias", colour: themed("alias") }] : []),
    ],
  };
}

/**
 * The keys with most bytes get a hue each, and the rest share one.
 * @param {string} label @param {number[]} keys @param {number[]} sizes
 * @param {(key: number) => string} nameOf @returns {Colouring}
 */
function byKey(label, keys, sizes, nameOf) {
  /** @type {Map<number, number>} */
  const totals = new Map();
  keys.forEach((key, block) => totals.set(key, (totals.get(key) ?? 0) + sizes[block]));
  const hues = () => themed("hues").split(" ");
  const chosen = [...totals].sort((a, b) => b[1] - a[1]).slice(0, hues().length);
  const groups = new Map(chosen.map(([key], group) => [key, group]));
  return {
    label,
    groupOf: (block) => groups.get(keys[block]) ?? groups.size,
    legend: () => [
      ...chosen.map(([key], group) => ({ label: nameOf(key), colour: hues()[group] })),
      ...(totals.size > groups.size ? [{ label: "others", colour: themed("other") }] : []),
    ],
  };
}

/** The most telling first. @param {import("./data.js").Picture} picture */
export function colourings(picture) {
  const { tags, streams, sizes } = picture;
  const all = [bySize(picture)];
  if (report.streams.length > 1) {
    all.push(byKey("Stream", streams, sizes, (stream) => `stream ${streamName(stream)}`));
  }
  if (report.tags.length > 1) all.unshift(byKey("Tag", tags, sizes, tagName));
  if (hasStacks) all.unshift(byKey("Source line", picture.stacks.map(lineOf), sizes, shortPlace));
  return all;
}
