// Making elements. A name enters a page only as a text node or an attribute, so it stays text.
"use strict";

const SVG_TAGS = new Set(["svg", "g", "rect", "path", "circle", "text"]);
const ICONS = {
  close: "M6 6l12 12M18 6L6 18",
  previous: "M15 5l-7 7 7 7",
  next: "M9 5l7 7-7 7",
  plus: "M5 12h14M12 5v14",
  minus: "M5 12h14",
  fit: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5",
  hide: "M5 5h14v14H5zM3 21L21 3",
  zoom: "M10 4a6 6 0 100 12 6 6 0 000-12M15 15l5 5",
  check: "M5 13l5 5 9-11",
  play: "M7 5l12 7-12 7z",
};

const byId = id => document.getElementById(id);
const pageData = () => JSON.parse(byId("data").textContent);
const byName = new Intl.Collator(undefined, {numeric: true}).compare;
const commas = new Intl.NumberFormat("en").format;
const counted = (count, noun) => `${commas(count)} ${noun}${count === 1 ? "" : "s"}`;
const plain = name => name.replaceAll("_", " ");
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

// An attribute that is a function listens to the event of its name. Empty children are left out.
function make(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.filter(Boolean));
  return node;
}

function icon(name) {
  const attributes = {class: "icon", viewBox: "0 0 24 24", "aria-hidden": true};
  return make("svg", attributes, make("path", {d: ICONS[name]}));
}

function toolButton(iconName, title, click) {
  const attributes = {class: "tool", type: "button", title, "aria-label": title, click};
  return make("button", attributes, icon(iconName));
}

// Fills a select with "all" and the [value, text] rows, and chooses one, even if it is no row.
function fillSelect(select, rows, chosen) {
  const isListed = !chosen || rows.some(([value]) => value === chosen);
  const all = [["", "all"], ...rows, ...(isListed ? [] : [[chosen, `${plain(chosen)} (0)`]])];
  select.replaceChildren(...all.map(([value, text]) => new Option(text, value)));
  select.value = chosen;
}

// Returns [name, "name (count)"] rows for `fillSelect`.
function countedRows(names) {
  const counts = new Map();
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
  const rows = [...counts].map(([name, count]) => [name, `${plain(name)} (${commas(count)})`]);
  return rows.sort((a, b) => byName(a[0], b[0]));
}
