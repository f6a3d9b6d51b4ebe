// Draws each plot once it comes into view. Plotly itself is only read then, so the page opens without waiting for it.
// For printing, all are drawn at once, at the width of a column on paper, and folded text is opened.
const PRINT_WIDTH = 320;
const AXIS = { fixedrange: true, automargin: true, gridcolor: "#e8ebef", zerolinecolor: "#c8cdd5" };

const heightOf = (plot) => plot.layout.height ?? 230;

function tracesOf(plot, boxes) {
  const wrapped = (tip) => (tip.includes("\n") ? tip.replaceAll("\n", "<br>") : tip.replace(" (", "<br>("));
  return plot.series.flatMap((series, i) =>
    series.traces.map((trace) => ({ ...trace, hovertext: trace.hovertext?.map(wrapped), visible: boxes[i].checked })));
}

function drawPlot(area, plot, boxes, width) {
  if (!window.Plotly) document.head.append(make("script", "", document.getElementById("plotly").textContent));
  const layout = {
    margin: { l: 40, r: 10, t: 8, b: 36 }, font: { family: "system-ui, sans-serif", size: 12 }, showlegend: false,
    hovermode: "closest", hoverdistance: 60, hoverlabel: { align: "left", font: { size: 11 } }, dragmode: false,
    height: heightOf(plot), ...(width ? { width } : {}), ...plot.layout,
    xaxis: { ...AXIS, ...plot.layout.xaxis }, yaxis: { ...AXIS, ...plot.layout.yaxis },
  };
  Plotly.react(area, tracesOf(plot, boxes), layout, { displayModeBar: false, responsive: true });
}

// The values as a list, for a reader with a keyboard or a screen reader.
function valuesOf(plot) {
  const unescaped = (tip) => tip.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");
  const details = make("details", "", make("summary", "", "values"));
  details.addEventListener("toggle", () => {
    const tips = plot.series.flatMap((series) => series.traces.flatMap((trace) => trace.hovertext ?? []));
    const list = details.appendChild(make("ul", "values", tips.map((tip) => make("li", "", unescaped(tip)))));
    list.tabIndex = 0;
  }, { once: true });
  return details;
}

function figureOf(plot) {
  const area = make("div", "area"), boxes = plot.series.map(() => Object.assign(make("input", ""), { type: "checkbox", checked: true }));
  area.style.height = `${heightOf(plot)}px`;
  const legend = make("div", "legend", plot.series.map((series, i) => {
    boxes[i].style.accentColor = series.colour;
    boxes[i].onchange = () => drawPlot(area, plot, boxes);
    return series.name ? make("label", "", boxes[i], series.name) : null;
  }));
  const watcher = new IntersectionObserver((entries) => {
    if (entries.some((entry) => entry.isIntersecting)) {
      watcher.disconnect();
      drawPlot(area, plot, boxes);
    }
  });
  watcher.observe(area);
  addEventListener("beforeprint", () => drawPlot(area, plot, boxes, PRINT_WIDTH));
  addEventListener("afterprint", () => {
    Plotly.purge(area);
    watcher.observe(area);
  });
  return make("figure", "", make("figcaption", "", plot.title), area, legend, plot.note ? make("p", "note", plot.note) : null, valuesOf(plot));
}

addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll(":is(.about, .reward):not([open])");
  closed.forEach((details) => (details.open = true));
  addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)), { once: true });
});

for (const [id, plots] of Object.entries(data.plots)) {
  document.getElementById(id).querySelector(".plots").append(...plots.map(figureOf));
}
