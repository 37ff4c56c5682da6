"use strict";

const CONFIG = { displayModeBar: false, doubleClick: "autosize", showTips: false };

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// Plots and tables take the room that they have now. Printing waits for no promise, so nothing here does either.
function layOut() {
  all(".table").forEach(fold);
  const plots = all("figure:not([hidden]) .plot");
  const widths = plots.map((plot) => plot.clientWidth);
  return Promise.all(plots.map((plot, index) => draw(plot, widths[index])));
}

function draw(plot, width) {
  const source = plot.querySelector("script");
  if (!source) return plot.layout.width === width || Plotly.relayout(plot, { width });
  source.remove();
  const { data, layout } = JSON.parse(source.textContent);
  const drawn = Plotly.newPlot(plot, data, { ...layout, width }, CONFIG);
  if (plot.closest("[data-linked]")) link(plot);
  return drawn;
}

function link(plot) {
  const others = all(".plot", plot.closest("figure")).filter((other) => other !== plot);
  plot.on("plotly_relayout", (change) => {
    const whole = change["xaxis.autorange"];
    if (!whole && !Object.keys(change).some((key) => key.startsWith("xaxis.range"))) return;
    for (const other of others) {
      // Unlike `relayout`, `update` sends no event that would come back here.
      const range = { "xaxis.range": [...plot.layout.xaxis.range] };
      Plotly.update(other, {}, whole ? { "xaxis.autorange": true, "yaxis.autorange": true } : range);
    }
  });
  plot.on("plotly_hover", ({ xvals }) => {
    for (const other of others) {
      if (other.layout.hovermode === "x unified") Plotly.Fx.hover(other, { xval: xvals[0] }, "xy");
    }
  });
  plot.on("plotly_unhover", () => others.forEach((other) => Plotly.Fx.unhover(other)));
}

function toggleTraces(entry) {
  const visible = entry.getAttribute("aria-pressed") === "false";
  entry.setAttribute("aria-pressed", visible);
  for (const plot of all(".plot", entry.closest("figure"))) {
    const traces = plot.data.flatMap((trace, index) => (trace.legendgroup === entry.dataset.group ? [index] : []));
    if (traces.length) Plotly.restyle(plot, { visible }, traces);
  }
}

function chooseTab(chosen) {
  const section = chosen.closest("section");
  all("[role=tab]", section).forEach((tab, index) => {
    tab.setAttribute("aria-selected", tab === chosen);
    all("figure", section)[index].hidden = tab !== chosen;
  });
  layOut();
}

// A table that is too wide goes on in further ones below it, each with the first column again.
function fold(box) {
  const [table, ...earlier] = box.children;
  earlier.forEach((part) => part.remove());
  const columns = table.rows[0].cells.length;
  const show = (part, first, end) => {
    for (const row of part.rows) {
      [...row.cells].forEach((cell, index) => (cell.hidden = index > 0 && (index < first || index >= end)));
    }
    return part.offsetWidth <= box.clientWidth;
  };
  for (let first = 1, end; first < columns; first = end) {
    const part = first === 1 ? table : box.appendChild(table.cloneNode(true));
    part.classList.remove("tight");
    end = columns;
    while (!show(part, first, end) && end > first + 1) end--;
    part.classList.toggle("tight", part.offsetWidth > box.clientWidth);
  }
}

function sortBy(clicked) {
  const box = clicked.closest(".table");
  const [table] = box.children;
  const column = clicked.cellIndex;
  const sign = clicked.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const compare = (a, b) =>
    !a.textContent - !b.textContent || // Empty cells stay at the end.
    sign * (a.dataset.value - b.dataset.value || a.textContent.localeCompare(b.textContent));
  for (const heading of table.rows[0].cells) heading.removeAttribute("aria-sort");
  table.rows[0].cells[column].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const [body] = table.tBodies;
  body.append(...[...body.rows].sort((a, b) => compare(a.cells[column], b.cells[column])));
  fold(box);
}

function layOutFor(paper) {
  document.body.classList.toggle("paper", paper);
  layOut();
}

const CLICKS = { "[role=tab]": chooseTab, ".legend button": toggleTraces, th: sortBy };
addEventListener("click", ({ target }) => {
  for (const [selector, act] of Object.entries(CLICKS)) {
    if (target.closest(selector)) act(target.closest(selector));
  }
});
addEventListener("resize", layOut);
addEventListener("beforeprint", () => layOutFor(true));
addEventListener("afterprint", () => layOutFor(false));
// Each plot that is drawn makes the page longer, which may bring a scroll bar and so narrow it.
layOut()
  .then(layOut)
  .then(() => (document.body.dataset.drawn = "true"));
