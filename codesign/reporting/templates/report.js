// Which design is selected, and the ways to change that.
"use strict";

const records = JSON.parse(byId("records").textContent);
const designRows = [...byId("designs").tBodies[0].rows];
let selected;

function select(index) {
  selected = index;
  designRows.forEach((designRow, at) => {
    designRow.setAttribute("aria-selected", at === index);
    designRow.tabIndex = at === index ? 0 : -1;
  });
  revealRow(designRows[index]);
  drawFront(records, index);
  showDetail(records.points[index], records.details[index]);
}

// Scrolls the list alone: scrollIntoView would move the page under the pointer too.
function revealRow(designRow) {
  const list = designRow.closest(".scroll");
  const top = designRow.offsetTop - list.scrollTop;
  if (top < designRow.offsetHeight || top > list.clientHeight - designRow.offsetHeight) {
    list.scrollTop = designRow.offsetTop - list.clientHeight / 2;
  }
}

function choose(index) {
  select(index);
  history.replaceState(null, "", `#${encodeURIComponent(records.points[index].id)}`);
}

function selectFromAddress() {
  const { points } = records;
  const named = points.findIndex(({ id }) => `#${encodeURIComponent(id)}` === location.hash);
  select(named >= 0 ? named : points.findIndex(({ marks }) => marks.includes("recommended")));
}

function step(event) {
  const last = designRows.length - 1;
  const [before, after] = [Math.max(selected - 1, 0), Math.min(selected + 1, last)];
  const target = {
    ArrowUp: before, ArrowLeft: before, ArrowDown: after, ArrowRight: after, Home: 0, End: last,
  }[event.key];
  if (target === undefined || event.altKey || event.metaKey) return;
  event.preventDefault();
  choose(target);
  if (event.currentTarget.id === "designs") designRows[target].focus({ preventScroll: true });
}

function copyCommand() {
  getSelection().selectAllChildren(byId("command"));
  // Where the browser withholds the clipboard, the command stays selected for the keyboard.
  navigator.clipboard?.writeText(byId("command").textContent).then(
    () => { byId("copy").textContent = "Copied"; },
    () => { byId("copy").textContent = "Selected"; },
  );
}

selectFromAddress();
drawConvergence(records);
addEventListener("hashchange", selectFromAddress);
byId("front").on("plotly_click", ({ points }) => {
  byId("front").focus({ preventScroll: true });
  choose(points[0].customdata);
});
designRows.forEach((designRow, index) => designRow.addEventListener("click", () => choose(index)));
byId("front").addEventListener("keydown", step);
byId("designs").addEventListener("keydown", step);
byId("copy").addEventListener("click", copyCommand);
// Plotly's own resizing waits for a timer, and printing doesn't.
matchMedia("print").addEventListener("change", () => {
  for (const chart of ["front", "roofline", "convergence"]) {
    Plotly.relayout(chart, { autosize: true });
  }
});
