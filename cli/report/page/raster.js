// Paints the blocks straight into pixels, which is many times quicker than a canvas call for each,
// and tells exactly which block a pixel shows.

import { themed } from "./dom.js";
import { NO_BLOCK } from "./scene.js";

/** @typedef {import("./scene.js").Scene} Scene */

/** The flags of a pixel's owner, below the block's index plus one. */
const IN_GAP = 1;
const OUTLINED = 2;
const OWNER_SHIFT = 2;
/** Neighbours of one colour are told apart by these amounts of the background. */
const SHADES = [0, 0.16, 0.08, 0.24];
/** The least room for a name, in CSS pixels. */
const CAPTION = { width: 36, height: 18 };

/** One RGBA pixel. @param {string} colour @param {string} other @param {number} share */
function mixed(colour, other, share) {
  /** @param {string} text @param {number} at */
  const channel = (text, at) => parseInt(text.slice(at, at + 2), 16);
  const rgb = [1, 3, 5].map((at) => channel(colour, at) * (1 - share) + channel(other, at) * share);
  return new Uint32Array(Uint8Array.of(...rgb, 255).buffer)[0];
}

export class Raster {
  /** @type {{owner: number, left: number, right: number, top: number}[]} */
  #roomy = [];

  /** @param {Scene} scene @param {number} width @param {number} height In device pixels. */
  constructor(scene, width, height) {
    this.width = width;
    this.height = height;
    this.owners = new Int32Array(width * height);
    this.image = new ImageData(width, height);
    this.#place(scene);
    this.#paint(scene);
  }

  /** The block at or next to a point, given as fractions. @param {number} x @param {number} y */
  blockAt(x, y) {
    const [column, row] = [Math.floor(x * this.width), Math.floor((1 - y) * this.height)];
    for (const down of [0, -1, 1, -2, 2]) {
      for (const across of [0, -1, 1, -2, 2]) {
        if (column + across < 0 || column + across >= this.width) continue;
        const owner = this.owners[(row + down) * this.width + column + across];
        if (owner) return (owner >> OWNER_SHIFT) - 1;
      }
    }
    return NO_BLOCK;
  }

  /** Where names fit and nothing covers them, in CSS pixels. */
  captions() {
    const { owners, width, image } = this;
    return this.#roomy.flatMap(({ owner, left, right, top }) => {
      const start = (top + Math.round(10 * devicePixelRatio)) * width + left;
      let length = 0;
      while (left + length < right && owners[start + length] === owner) length++;
      if (length < CAPTION.width * devicePixelRatio) return [];
      const [red, green, blue] = image.data.subarray(4 * start);
      const isDark = 0.3 * red + 0.59 * green + 0.11 * blue < 150;
      const [x, y, room] = [left, top, length].map((pixels) => pixels / devicePixelRatio);
      return [{ block: (owner >> OWNER_SHIFT) - 1, x, y, width: room, isDark }];
    });
  }

  /** @param {Scene} scene */
  #place({ picture, axis: { places }, time, bytes, matches }) {
    const { begins, ends, offsets, sizes, parts, parents } = picture;
    const { owners, width, height } = this;
    const [xScale, yScale] = [width / time.span, height / bytes.span];
    const [roomX, roomY] = [CAPTION.width * devicePixelRatio, CAPTION.height * devicePixelRatio];
    const roomy = new Map();
    /**
     * @param {number} block @param {number} begin @param {number} end
     * @param {number} offset @param {number} size @param {number} flags
     */
    const fill = (block, begin, end, offset, size, flags) => {
      const [x0, x1] = [(places[begin] - time.from) * xScale, (places[end] - time.from) * xScale];
      const [y0, y1] = [(bytes.to - offset - size) * yScale, (bytes.to - offset) * yScale];
      if (x1 < 0 || x0 > width || y1 <= 0 || y0 >= height || size === 0 || begin === end) return;
      // However small, a block gets a pixel.
      const left = Math.min(Math.max(Math.round(x0), 0), width - 1);
      const right = Math.min(Math.max(Math.round(x1), left + 1), width);
      const top = Math.min(Math.max(Math.round(y0), 0), height - 1);
      const bottom = Math.min(Math.max(Math.round(y1), top + 1), height);
      const outlined = right - left > 4 && bottom - top > 4 ? OUTLINED : 0;
      const owner = ((block + 1) << OWNER_SHIFT) | flags | outlined;
      if (!flags && right - left >= roomX && bottom - top >= roomY) {
        roomy.set(top * width + left, { owner, left, right, top });
      }
      for (let row = top * width; row < bottom * width; row += width) {
        for (let at = row + left; at < row + right; at++) owners[at] = owner;
      }
    };
    /** @param {number} block @param {number} flags */
    const fillWhole = (block, flags) =>
      fill(block, begins[block], ends[block], offsets[block], sizes[block], flags);
    /** @param {number} block */
    const fillNeeded = (block) => {
      const some = parts[block];
      if (!some) fillWhole(block, 0);
      else
        for (const { begin, end, offset, size } of some) fill(block, begin, end, offset, size, 0);
    };

    // Later layers cover earlier ones: gaps, blocks, aliases, then what the search found.
    for (const block of Object.keys(parts)) fillWhole(Number(block), IN_GAP);
    for (let block = 0; block < sizes.length; block++) fillNeeded(block);
    const aliases = Object.keys(parents).map(Number);
    aliases.sort((a, b) => sizes[b] - sizes[a]).forEach(fillNeeded);
    matches?.forEach((found, block) => found && fillNeeded(block));
    this.#roomy = [...roomy.values()];
  }

  /** @param {Scene} scene */
  #paint({ colouring, matches }) {
    const { owners, width, height } = this;
    const card = themed("card");
    /** @param {string} colour @param {number} fade */
    const inks = (colour, fade) => ({
      shades: SHADES.map((shade) => mixed(colour, card, Math.max(shade, fade))),
      edge: mixed(colour, card, Math.max(0.7, fade)),
    });
    const groups = colouring.legend().map(({ colour }) => inks(colour, 0));
    const dimmed = inks(themed("other"), 0.75);
    const pixels = new Uint32Array(this.image.data.buffer);
    let [last, shade, edge] = [0, 0, 0];
    for (let row = 0, at = 0; row < height; row++) {
      for (let column = 0; column < width; column++, at++) {
        const owner = owners[at];
        if (owner === 0) continue;
        if (owner !== last) {
          const block = (owner >> OWNER_SHIFT) - 1;
          const ink = matches?.[block] === false ? dimmed : groups[colouring.groupOf(block)];
          shade = ink.shades[Math.imul(block, 0x9e3779b1) >>> 30];
          edge = ink.edge;
          last = owner;
        }
        if (owner & IN_GAP) {
          if ((row + column) % 7 === 0) pixels[at] = shade;
        } else {
          const isEdge =
            owner & OUTLINED && (owners[at + 1] !== owner || owners[at - width] !== owner);
          pixels[at] = isEdge ? edge : shade;
        }
      }
    }
  }
}
