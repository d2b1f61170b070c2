"use strict";
const byId = (id) => document.getElementById(id);
const stored = (id) => JSON.parse(byId(id).textContent);
const points = stored("points");
const methods = [...new Set(points.map((point) => point.method))];
const PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c564b", "#7f3fbf"];
const colourOf = (method) => PALETTE[methods.indexOf(method) % PALETTE.length];

// Names only ever enter the page as text content.
function add(parent, tag, attributes = {}, text = "") {
  const svg = tag === "svg" || parent instanceof SVGElement;
  const node = svg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

function scale(values, log, from, to) {
  const warp = log ? Math.log10 : (value) => value;
  const [least, most] = [Math.min, Math.max].map((pick) => warp(values.reduce((a, b) => pick(a, b))));
  const margin = (most - least) * 0.05 || Math.abs(most) * 0.05 || 0.5;
  const [low, high] = [least - margin, most + margin];
  const power = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = [1, 2, 5, 10].map((k) => k * power).find((size) => (high - low) / size <= 6);
  let ticks = [];
  for (let k = Math.ceil(low / step); k * step <= high; k++) ticks.push(log ? +(10 ** (k * step)).toPrecision(2) : k * step);
  const at = (value) => from + ((warp(value) - low) / (high - low)) * (to - from);
  return { at, ticks: ticks.filter((tick) => warp(tick) >= low && warp(tick) <= high) };
}

// A series is {name, colour, points: [[x, y, tooltip]], radius}; without a radius it is a line.
function chart(id, series, { xLabel, yLabel, xLog = false, yLog = false }) {
  const box = byId(id);
  box.replaceChildren();
  const drawable = ([x, y]) => x != null && y != null && (!xLog || x > 0) && (!yLog || y > 0);
  series = series.map((each) => ({ ...each, points: each.points.filter(drawable) })).filter((each) => each.points.length);
  const all = series.flatMap((each) => each.points);
  if (!all.length) return add(box, "p", { class: "hint" }, "Nothing to plot.");
  const svg = add(box, "svg", { viewBox: "0 0 600 300", role: "img", "aria-label": `${yLabel} against ${xLabel}` });
  const x = scale(all.map((p) => p[0]), xLog, 70, 590);
  const y = scale(all.map((p) => p[1]), yLog, 260, 10);
  const label = (tick) => String(+tick.toPrecision(5));
  for (const tick of x.ticks) {
    add(svg, "line", { x1: x.at(tick), x2: x.at(tick), y1: 10, y2: 260, stroke: "#eee" });
    add(svg, "text", { x: x.at(tick), y: 276, "text-anchor": "middle" }, label(tick));
  }
  for (const tick of y.ticks) {
    add(svg, "line", { x1: 70, x2: 590, y1: y.at(tick), y2: y.at(tick), stroke: "#eee" });
    add(svg, "text", { x: 64, y: y.at(tick) + 4, "text-anchor": "end" }, label(tick));
  }
  add(svg, "text", { x: 330, y: 295, "text-anchor": "middle" }, xLabel);
  add(svg, "text", { transform: "translate(12 135) rotate(-90)", "text-anchor": "middle" }, yLabel);
  const legend = add(box, "div", { class: "legend" });
  for (const { name, colour, points, radius } of series) {
    if (name) add(legend, "span", {}, name).style.borderColor = colour;
    if (!radius) {
      const path = points.map(([a, b]) => `${x.at(a)},${y.at(b)}`).join(" ");
      add(svg, "polyline", { points: path, fill: "none", stroke: colour, "stroke-width": 2 });
    }
    for (const [a, b, tooltip] of radius ? points : []) {
      const dot = add(svg, "circle", { cx: x.at(a), cy: y.at(b), r: radius, fill: colour, opacity: name ? 1 : 0.4 });
      add(dot, "title", {}, tooltip);
    }
  }
}

function drawTradeoff() {
  const measure = points.some((point) => point.psnr != null) ? "psnr" : "held_out_error";
  const series = methods.flatMap((method) => {
    const runs = points.filter((run) => run.method === method && run.seconds && run[measure] != null);
    const mean = (key) => (runs.length ? runs.reduce((sum, run) => sum + run[key], 0) / runs.length : null);
    const colour = colourOf(method);
    return [
      { colour, radius: 3, points: runs.map((run) => [run.seconds, run[measure], run.scene]) },
      { name: method, colour, radius: 7, points: [[mean("seconds"), mean(measure), `${method}: ${runs.length} runs`]] },
    ];
  });
  chart("tradeoff", series, { xLabel: "solve seconds", yLabel: measure === "psnr" ? "PSNR (dB)" : "held-out error", xLog: true });
}

let cubes = [];
let place = [0.5, 0.5];

function showCase() {
  const { truth, runs } = stored(`case-${byId("case").selectedIndex}`);
  cubes = [...(truth ? [{ ...truth, method: "truth", isTruth: true }] : []), ...runs];
  byId("gallery").replaceChildren();
  for (const cube of cubes) {
    const figure = add(byId("gallery"), "figure");
    const score = cube.psnr != null ? `\n${cube.psnr.toFixed(2)} dB` : cube.held_out_error != null ? `\n${(100 * cube.held_out_error).toFixed(2)}% held out` : "";
    add(figure, "figcaption", {}, cube.method + score);
    for (const kind of ["colour", "bands", "error"].filter((name) => cube[name])) {
      const view = add(figure, "div", { class: `view ${kind}`, role: "img", "aria-label": `${cube.method}: ${kind}` });
      view.style.aspectRatio = `${cube.shape[1]} / ${cube.shape[0]}`;
      view.style.backgroundImage = `url(${cube[kind]})`;
      if (kind === "bands") view.style.backgroundSize = `100% ${100 * cube.axis.length}%`;
      view.onclick = (event) => {
        place = [event.offsetY / view.clientHeight, event.offsetX / view.clientWidth];
        showSpectra();
      };
    }
  }
  byId("band").max = cubes[0].axis.length - 1;
  const chosen = byId("curve").value || "held_out_error";
  byId("curve").replaceChildren();
  for (const name of new Set(runs.flatMap((run) => Object.keys(run.history)))) {
    add(byId("curve"), "option", { value: name }, name.replaceAll("_", " ")).selected = name === chosen;
  }
  showBand();
  showSpectra();
  showConvergence();
}

function showBand() {
  const { axis, unit } = cubes[0];
  const band = +byId("band").value;
  byId("band-name").textContent = unit === "nm" ? `${axis[band].toFixed(1)} nm` : `${unit} ${axis[band]}`;
  for (const view of document.querySelectorAll(".bands")) {
    view.style.backgroundPositionY = `${(100 * band) / Math.max(axis.length - 1, 1)}%`;
  }
}

function storedPixel({ rows, cols, shape }) {
  return [rows, cols].map((grid, axis) => {
    const distances = grid.map((at) => Math.abs(at + 0.5 - place[axis] * shape[axis]));
    return distances.indexOf(Math.min(...distances));
  });
}

function showSpectra() {
  const { rows, cols, shape, unit } = cubes[0];
  const [i, j] = storedPixel(cubes[0]);
  byId("gallery").style.setProperty("--y", `${(100 * (rows[i] + 0.5)) / shape[0]}%`);
  byId("gallery").style.setProperty("--x", `${(100 * (cols[j] + 0.5)) / shape[1]}%`);
  byId("spectrum-title").textContent = `Spectra at row ${rows[i]}, col ${cols[j]}`;
  const series = cubes.map((cube) => {
    const values = new DataView(Uint8Array.from(atob(cube.spectra), (c) => c.charCodeAt(0)).buffer);
    const [row, col] = storedPixel(cube);
    const value = (band) => values.getInt16(2 * ((band * cube.rows.length + row) * cube.cols.length + col), true);
    const colour = cube.isTruth ? "#000" : colourOf(cube.method);
    return { name: cube.method, colour, points: cube.axis.map((at, band) => [at, value(band) * cube.step]) };
  });
  chart("spectrum", series, { xLabel: unit === "nm" ? "wavelength (nm)" : unit, yLabel: "value" });
}

function showConvergence() {
  const name = byId("curve").value;
  const series = cubes.filter((cube) => cube.history?.[name]).map((cube) => ({
    name: cube.method,
    colour: colourOf(cube.method),
    points: cube.history[name].map((value, round) => [round + 1, value]),
  }));
  chart("convergence", series, { xLabel: "round", yLabel: name.replaceAll("_", " "), yLog: true });
}

drawTradeoff();
if (byId("case")) {
  byId("case").onchange = showCase;
  byId("band").oninput = showBand;
  byId("curve").onchange = showConvergence;
  showCase();
}
