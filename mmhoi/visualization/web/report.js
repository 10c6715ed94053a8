// The tables and charts of `mmhoi report`.
"use strict";

const MAX_NAMED_BARS = 40;

function goTo(section) {
  const heading = byId(`${section}-section`);
  heading.tabIndex = -1;
  heading.focus({preventScroll: true});
  heading.scrollIntoView();
}

function compareCells(a, b) {
  return "value" in a.dataset
    ? a.dataset.value - b.dataset.value
    : byName(a.textContent, b.textContent);
}

// The address counts columns from 1, and has a minus for the highest first.
function makeSortable(table) {
  const key = `sort-${table.id}`;
  const headings = [...table.tHead.rows[0].cells];
  const rows = [...table.tBodies[0].rows];
  const order = () => Number(address.get(key) || table.dataset.firstSort || 0);
  for (const heading of table.querySelectorAll("th:not(.unsorted)")) {
    const column = heading.cellIndex + 1;
    const click = () => address.set({[key]: order() === column ? -column : column});
    heading.append(make("button", {click}, ...heading.childNodes));
  }
  address.watch([key], () => {
    const column = Math.abs(order()) - 1;
    const sign = Math.sign(order());
    for (const heading of headings) {
      heading.ariaSort =
        heading.cellIndex !== column ? null : sign > 0 ? "ascending" : "descending";
    }
    // A figure from more pairs says more, so it wins a tie in either direction.
    const compare = (a, b) =>
      sign * compareCells(a.cells[column], b.cells[column]) || b.dataset.pairs - a.dataset.pairs;
    table.tBodies[0].append(...(headings[column] ? [...rows].sort(compare) : rows));
  });
}

function filterClasses() {
  const words = plain(address.get("filter")).toLowerCase().split(" ");
  for (const row of byId("classes").tBodies[0].rows) {
    const name = plain(row.dataset.class).toLowerCase();
    row.hidden = !words.every(word => name.includes(word));
  }
}

function showTrainingCounts() {
  const bars = [...byId("training").querySelectorAll(".bar")];
  for (const bar of bars) bar.hidden = !["", bar.dataset.object].includes(address.get("object"));
  byId("training").classList.toggle(
    "few",
    bars.filter(bar => !bar.hidden).length <= MAX_NAMED_BARS,
  );
}

for (const button of document.querySelectorAll("[data-section]")) {
  button.addEventListener("click", () => goTo(button.dataset.section));
}
document.querySelectorAll(".sortable").forEach(makeSortable);
address.bind(byId("filter"), "filter");
address.watch(["filter"], filterClasses);
byId("verbs").tBodies[0].addEventListener("click", event => {
  if (!event.target.matches("button")) return;
  address.set({filter: event.target.textContent});
  goTo("classes");
});
if (byId("training")) {
  address.bind(byId("object"), "object");
  address.watch(["object"], showTrainingCounts);
}
