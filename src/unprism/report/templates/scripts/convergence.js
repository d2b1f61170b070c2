// The figures of each round, and why a curve ends where it does.

const CURVES = {
  held_out_error: {
    label: "held-out error",
    isShare: true,
    note: "How well the cube predicts pixels of the snapshot that it was not fitted to.",
    whyItStops: "the held-out pixels then rejoin the fit, and can no longer test it",
  },
  residual: {
    label: "residual",
    isShare: true,
    note:
      "The line follows the data step, which is drawn towards the snapshot in every round. " +
      "The diamond is the finished cube's residual, as the tables give it. " +
      "That cube has been through the prior, so it usually fits less closely.",
  },
  estimate_rms: { label: "rms of the estimate", note: "In the solver's own units. It should level off." },
  inner_primal: { label: "inner primal residual", note: "How far the data step and the prior still disagree." },
  inner_dual: { label: "inner dual residual", note: "How far the prior's estimate still moves in a step." },
  outer_primal: { label: "outer primal residual", note: "How far the estimate and the network still disagree." },
  outer_dual: { label: "outer dual residual", note: "How far the network's output still moves in a round." },
};

const curveNamed = (name) => CURVES[name] ?? { label: name.replaceAll("_", " "), note: "" };

function convergenceTraces(panel, name) {
  const factor = curveNamed(name).isShare ? 100 : 1;
  const values = panel.history[name];
  const line = lineOf(panel);
  const curve = {
    name: panel.name,
    legendgroup: panel.name,
    mode: "lines+markers",
    x: values.map((_, index) => index + 1),
    y: values.map((value) => (value === null ? null : factor * value)),
    line,
    marker: { size: 4 },
  };
  if (name !== "residual" || panel.residual_of_result === null) return [curve];
  const finished = {
    ...curve,
    mode: "markers",
    showlegend: false,
    x: [values.length],
    y: [factor * panel.residual_of_result],
    text: ["the finished cube"],
    marker: { size: 12, color: line.color, symbol: panel.side === "before" ? "diamond-open" : "diamond" },
  };
  return [curve, finished];
}

function convergenceNote(panels, name) {
  const { note, whyItStops } = curveNamed(name);
  const stops = panels.flatMap((panel) => {
    const values = panel.history[name];
    const last = values.findLastIndex((value) => value !== null) + 1;
    return last < values.length ? [`${panel.name} at round ${last} of ${values.length}`] : [];
  });
  if (!stops.length) return note;
  return `${note} Curves stop early (${stops.join("; ")}): ${whyItStops ?? "later rounds do not measure this"}.`;
}

function drawConvergence(panels, wanted) {
  const recorded = new Set(panels.flatMap((panel) => Object.keys(panel.history ?? {})));
  const names = [...new Set([...Object.keys(CURVES), ...recorded])].filter((name) => recorded.has(name));
  byId("convergence-figure").hidden = !names.length;
  if (!names.length) return;

  const name = names.includes(wanted) ? wanted : names[0];
  const { label, isShare } = curveNamed(name);
  byId("curve").replaceChildren(...names.map((value) => element("option", { value }, curveNamed(value).label)));
  byId("curve").value = name;

  const drawn = panels.filter((panel) => panel.history?.[name]);
  const rounds = Math.max(...drawn.map((panel) => panel.history[name].length));
  const traces = drawn.flatMap((panel) => convergenceTraces(panel, name));
  drawChart(
    byId("convergence"),
    traces,
    axis("round", { range: [0.5, rounds + 0.5], dtick: rounds <= 12 ? 1 : undefined }),
    logAxis(isShare ? `${label} (%)` : label, traces.flatMap((trace) => trace.y)),
  );
  byId("curve-note").textContent = convergenceNote(drawn, name);
}
