// Users' text enters the page only through these, as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const grouped = (count) => count.toLocaleString("en");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const tableRow = (cells, tag = "td") => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));

const table = (rows, headings) =>
  element("table", {}, ...(headings ? [tableRow(headings, "th")] : []), ...rows.map((cells) => tableRow(cells)));

const swatched = (colour, text) =>
  element("span", {}, element("span", { className: "swatch", style: `background: ${colour}` }), text);

const bar = (share, colour = "") =>
  element("span", { className: "bar", style: `width: ${100 * share}%; background: ${colour}` });

function showButtons(holder, names, pressed, choose) {
  if (holder.childElementCount !== names.length) {
    holder.replaceChildren(...names.map(() => element("button", {})));
  }
  [...holder.children].forEach((button, index) =>
    Object.assign(button, { textContent: names[index], ariaPressed: index === pressed, onclick: () => choose(index) }),
  );
}
