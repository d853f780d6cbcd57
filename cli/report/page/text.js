// Names and numbers as people read them.

const UTF8_CHARACTER =
  /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[\x80-\xff]/g;
const UNSEEN = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const TIME_UNITS = ["ns", "µs", "ms", "s"];
const WHOLE_NUMBERS = new Intl.NumberFormat("en-US");

/** @param {string} character */
const hex = (character) => (character.codePointAt(0) ?? 0).toString(16).toUpperCase();

/**
 * Spells out bytes that are not UTF-8, and characters that are invisible or reorder text.
 * @param {string} bytes One character for each byte.
 */
export function readable(bytes) {
  const text = bytes.replace(UTF8_CHARACTER, (sequence) => {
    const escaped = sequence.replace(/./gs, (byte) => `%${hex(byte)}`);
    try {
      return decodeURIComponent(escaped);
    } catch {
      return escaped.replaceAll("%", "\\x");
    }
  });
  return text.replace(UNSEEN, (character) => `\\u{${hex(character)}}`);
}

/** @param {number | string} value A string holds more digits than a number can. */
export function count(value) {
  return WHOLE_NUMBERS.format(typeof value === "string" ? BigInt(value) : value);
}

/** @param {number} value @param {string} noun */
export function counted(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/**
 * The highest power of `base` that `value` reaches, or 1.
 * @param {number} value @param {number} base
 */
export function unitOf(value, base) {
  let unit = 1;
  while (unit * base <= value) unit *= base;
  return unit;
}

/**
 * @param {number} value
 * @param {number} base
 * @param {string[]} units
 * @param {number} [step] Between ticks, which all get the unit of `most` and just enough digits.
 * @param {number} [most]
 */
function withUnit(value, base, units, step, most = value) {
  let power = 0;
  while (power + 1 < units.length && most >= base ** (power + 1)) power++;
  const unit = base ** power;
  if (step === undefined) return `${(value / unit).toFixed(power ? 2 : 0)} ${units[power]}`;
  const digits = Math.min(Math.max(Math.ceil(-Math.log10(step / unit)) + 1, 0), 20);
  return `${Number((value / unit).toFixed(digits))} ${units[power]}`;
}

/** @param {number} value @param {number} [step] @param {number} [most] */
export function bytesText(value, step, most) {
  return withUnit(value, 1024, BYTE_UNITS, step, most);
}

/** @param {number} ns @param {number} [step] @param {number} [most] */
export function durationText(ns, step, most) {
  return withUnit(ns, 1000, TIME_UNITS, step, most);
}

/** @param {number} value */
export function exactBytes(value) {
  return value < 1024 ? bytesText(value) : `${bytesText(value)} (${count(value)} B)`;
}

/** @param {number} part @param {number} whole */
export function percent(part, whole) {
  return whole > 0 ? `${((100 * part) / whole).toFixed(1)}%` : "–";
}
