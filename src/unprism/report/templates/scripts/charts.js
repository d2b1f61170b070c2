// The look that all plots share. plotly.js draws them.

const PRINTED_WIDTH = 640;
const PLOT_HEIGHT = 270;
const LEGEND_LINE = 19;
const [LEGEND_KEY, LETTER] = [50, 7]; // rough widths in px

// Plotly reads some HTML in its labels.
const plainLabel = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

// In a comparison a method keeps its colour, and its earlier self is dotted.
function lineOf(panel) {
  const color = panel.is_truth ? "#000000" : methodColour(panel.method);
  return { color, width: 2, dash: panel.side === "before" ? "dot" : "solid" };
}

function axis(title, more = {}) {
  const look = { automargin: true, ticklabelstandoff: 5, gridcolor: "#e9ebee", zerolinecolor: "#c4c8ce", exponentformat: "e" };
  return { title: { text: title, standoff: 8 }, type: "linear", ...look, ...more };
}

// Left alone, Plotly labels every digit of a decade, and the labels collide.
function logAxis(title, values, leastDecades = 0) {
  const powers = values.filter((value) => value > 0).map(Math.log10);
  const [least, most] = [Math.min, Math.max].map((pick) => powers.reduce((a, b) => pick(a, b), powers[0]));
  const decades = Math.max(most - least, leastDecades);
  const middle = (least + most) / 2;
  return axis(`${title}, log scale`, {
    type: "log",
    tickformat: ".4~g",
    minorloglabels: "complete",
    dtick: decades > 2.5 ? Math.ceil(decades / 7) : decades > 0.7 ? "D2" : undefined,
    range: leastDecades ? [middle - 0.55 * decades, middle + 0.55 * decades] : undefined,
  });
}

// The legend is given room of its own, or many methods would squeeze the plot flat.
function legendHeight(box, traces) {
  const names = traces.filter((trace) => trace.showlegend !== false).map((trace) => trace.name);
  const widest = LEGEND_KEY + LETTER * Math.max(...names.map((name) => name.length));
  const columns = Math.max(1, Math.floor((box.clientWidth - LEGEND_KEY) / widest));
  return LEGEND_LINE * Math.ceil(names.length / columns);
}

function drawChart(box, traces, xaxis, yaxis, shapes = []) {
  const layout = {
    xaxis,
    yaxis,
    shapes,
    height: PLOT_HEIGHT + legendHeight(box, traces),
    margin: { l: 10, r: 12, t: 10, b: 10 },
    font: { family: "system-ui, sans-serif", size: 12, color: "#1c1e21" },
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    hoverlabel: { namelength: -1 },
  };
  box.style.height = `${layout.height}px`;
  box.setAttribute("role", "img");
  box.setAttribute("aria-label", `${yaxis.title.text} against ${xaxis.title.text}`);
  const labelled = traces.map((trace) => ({ ...trace, name: plainLabel(trace.name) }));
  Plotly.react(box, labelled, layout, { responsive: true, displayModeBar: false, typesetMath: false });
}

// Charts follow the window's width, but hear nothing of the paper's.
function setChartWidths(widthOf) {
  for (const box of document.querySelectorAll(".js-plotly-plot")) Plotly.relayout(box, { width: widthOf(box) });
}
addEventListener("beforeprint", () => setChartWidths(() => PRINTED_WIDTH));
addEventListener("afterprint", () => setChartWidths(() => null));
