// Builds the document. Strings only ever become text nodes, so no name is read as markup.

/** @typedef {Node | string} Content */

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} tag @param {Content[]} children */
export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** @param {string} label @param {() => void} action */
export function button(label, action) {
  const made = element("button", label);
  made.title = label;
  made.onclick = action;
  return made;
}

/** @param {string} id @param {string[]} headings @param {Content[][]} rows */
export function fillTable(id, headings, rows) {
  /** @param {string} tag @param {Content[]} cells */
  const row = (tag, cells) => element("tr", ...cells.map((cell) => element(tag, cell)));
  byId(id).replaceChildren(
    element("thead", row("th", headings)),
    element("tbody", ...rows.map((cells) => row("td", cells))),
  );
}

/** @param {string} id @param {{label: string, colour: string}[]} entries */
export function fillLegend(id, entries) {
  const items = entries.map(({ label, colour }) => {
    const swatch = element("span");
    swatch.className = "swatch";
    swatch.style.background = colour;
    return Object.assign(element("li", swatch, label), { title: label });
  });
  byId(id).replaceChildren(...items);
}

/**
 * @template {{label: string}} Choice
 * @param {string} id @param {Choice[]} choices @param {(choice: Choice) => void} choose
 */
export function fillSelect(id, choices, choose) {
  const select = /** @type {HTMLSelectElement} */ (byId(id));
  select.replaceChildren(...choices.map(({ label }) => element("option", label)));
  select.onchange = () => choose(choices[select.selectedIndex]);
  /** @type {HTMLElement} */ (select.parentElement).hidden = choices.length < 2;
}

/** @param {string} name Of a custom property in the style sheet. */
export function themed(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}
