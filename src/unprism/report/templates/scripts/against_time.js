// Quality against time: one plot beside each table of means.

function againstTimeTraces(series) {
  const { name, mean } = series;
  const color = methodColour(series.method);
  const symbol = series.side === "before" ? "circle-open" : "circle";
  const runs = series.runs.filter((run) => run.seconds && run.score !== null);
  const dots = (points, marker) => ({
    name,
    legendgroup: name,
    mode: "markers",
    x: points.map((point) => point.seconds),
    y: points.map((point) => point.score),
    marker: { color, symbol, ...marker },
  });
  const hasMean = Boolean(mean.seconds) && mean.score !== null;
  const scenes = runs.map((run) => plainLabel(run.scene));
  const traces = runs.length ? [{ ...dots(runs, { size: 6, opacity: 0.45 }), text: scenes, showlegend: !hasMean }] : [];
  if (hasMean) traces.push({ ...dots([mean], { size: 13, line: { width: 2, color } }), text: ["mean"] });
  return traces;
}

function untimedLine(series) {
  const y = series.mean.score;
  const line = { ...lineOf(series), dash: series.side === "before" ? "dot" : "dash" };
  return { type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line, name: plainLabel(series.name), showlegend: true };
}

function drawAgainstTime(box, { label, series }) {
  const traces = series.flatMap(againstTimeTraces);
  const lines = series.filter(({ mean }) => !mean.seconds && mean.score !== null).map(untimedLine);
  box.hidden = !traces.length;
  if (!traces.length) return;
  // At least one decade, so that the jitter of timings does not look like a difference.
  drawChart(box, traces, logAxis("time (s)", traces.flatMap((trace) => trace.x), 1), axis(label), lines);
}
