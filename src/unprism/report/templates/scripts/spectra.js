// The spectra of the chosen pixel and regions, with their 90% intervals.

const DEVIATIONS_IN_90_PERCENT = 1.645;
const PIXELS_ERRING_TOGETHER = 12.5;
const AVERAGING_POWER = 0.312;

// The standard deviation of a region's mean. It must agree with `region_std` in spectra.py.
function regionStd(std, region) {
  const along = (side) => (1 + (side ** 2 - 1) / PIXELS_ERRING_TOGETHER) ** (-AVERAGING_POWER / 2);
  const gain = along(region.bottom - region.top) * along(region.right - region.left);
  return std.meanSpectrum(region).map((mean) => mean * gain);
}

function spectrumTraces(panel, region, x, name, line) {
  const y = panel.values.meanSpectrum(region);
  const curve = { name, legendgroup: name, x, y, line, mode: x.length > 1 ? "lines" : "markers" };
  if (!panel.std) return [curve];
  const std = regionStd(panel.std, region);
  const edge = (sign) => ({
    ...curve,
    y: y.map((mean, band) => (mean === null ? null : mean + sign * DEVIATIONS_IN_90_PERCENT * std[band])),
    line: { width: 0 },
    showlegend: false,
    hoverinfo: "skip",
  });
  return [edge(-1), { ...edge(1), fill: "tonexty", fillcolor: `${line.color}30` }, curve];
}

// One cube has all its selections in one plot. Several have a plot for each selection.
function spectrumPlots(scene, panels, { row, col, regions }) {
  const pixel = { top: row, bottom: row + 1, left: col, right: col + 1 };
  const selections = [
    { name: `row ${row}, column ${col}`, region: pixel, color: PALETTE[0] },
    ...regions.map((text, index) => ({
      name: `region ${index + 1} (${text})`,
      region: parseRegion(text, scene.shape),
      color: regionColour(index),
    })),
  ];
  if (panels.length === 1) {
    const traces = selections.flatMap(({ name, region, color }) =>
      spectrumTraces(panels[0], region, scene.axis, name, { color, width: 2 }),
    );
    return [{ title: panels[0].name, traces }];
  }
  return selections.map(({ name, region }, index) => ({
    title: index ? `Mean of ${name}` : `At ${name}`,
    traces: panels.flatMap((panel) => spectrumTraces(panel, region, scene.axis, panel.name, lineOf(panel))),
  }));
}

function drawSpectra(scene, allPanels, state) {
  const panels = allPanels.filter((panel) => panel.values);
  const plots = spectrumPlots(scene, panels, state);
  const figures = byId("spectra").children;
  while (figures.length > plots.length) {
    Plotly.purge(figures[plots.length].lastChild);
    figures[plots.length].remove();
  }
  while (figures.length < plots.length) {
    byId("spectra").append(element("figure", {}, element("figcaption"), element("div", { class: "chart" })));
  }
  const at = scene.axis[state.band];
  const chosenBand = { type: "line", yref: "paper", y0: 0, y1: 1, x0: at, x1: at, line: { color: "#aab", width: 1 } };
  const along = scene.unit === "nm" ? "wavelength (nm)" : scene.unit;
  const shaded = panels.some((panel) => panel.std) ? ", with 90% intervals" : "";
  const value = panels.some((panel) => panel.truth) ? "share of the peak" : "value";
  plots.forEach(({ title, traces }, index) => {
    const [caption, box] = figures[index].children;
    caption.textContent = title + shaded;
    drawChart(box, traces, axis(along), axis(value, { rangemode: "tozero" }), [{ ...chosenBand, layer: "below" }]);
  });
}
