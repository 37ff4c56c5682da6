"use strict";

const CONFIG = {
  responsive: true,
  displaylogo: false,
  showSendToCloud: false,
  modeBarButtonsToRemove: ["select2d", "lasso2d"],
};

async function draw(figure) {
  const source = figure.querySelector("script");
  if (source) {
    source.remove();
    await Plotly.newPlot(figure, { ...JSON.parse(source.textContent), config: CONFIG });
  }
}

function switchTabs(section) {
  const tabs = [...section.querySelectorAll("[role=tab]")];
  const figures = section.querySelectorAll("figure");
  for (const chosen of tabs) {
    chosen.addEventListener("click", () => {
      tabs.forEach((tab, index) => {
        tab.setAttribute("aria-selected", tab === chosen);
        figures[index].hidden = tab !== chosen;
      });
      draw(figures[tabs.indexOf(chosen)]);
    });
  }
}

function sortOnClick(heading) {
  heading.addEventListener("click", () => {
    const body = heading.closest("table").tBodies[0];
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    const compare = (a, b) =>
      !a.textContent - !b.textContent || // Empty cells stay at the end.
      sign * (a.dataset.value - b.dataset.value || a.textContent.localeCompare(b.textContent));
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    body.append(...[...body.rows].sort((a, b) => compare(a.cells[heading.cellIndex], b.cells[heading.cellIndex])));
  });
}

document.querySelectorAll("section").forEach(switchTabs);
document.querySelectorAll("th").forEach(sortOnClick);
Promise.all([...document.querySelectorAll("figure:not([hidden])")].map(draw)).then(() => {
  document.body.dataset.drawn = "true";
});
