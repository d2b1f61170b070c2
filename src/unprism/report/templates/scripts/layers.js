// The kinds of picture that the page can draw of a cube.

function bandName(scene, band) {
  return scene.unit === "nm" ? `${scene.axis[band].toFixed(1)} nm` : `${scene.unit} ${band}`;
}

function bandError({ values, truth }, band) {
  const [error, expected] = [values.band(band), truth.band(band)];
  for (let pixel = 0; pixel < error.length; pixel++) error[pixel] -= expected[pixel];
  return error;
}

function rmsError(panel) {
  const { bands, pixels } = panel.values;
  const power = new Float32Array(pixels);
  for (let band = 0; band < bands; band++) {
    const error = bandError(panel, band);
    for (let pixel = 0; pixel < pixels; pixel++) power[pixel] += error[pixel] * error[pixel];
  }
  return power.map((sum) => Math.sqrt(sum / bands));
}

const commonTop = (panels, part) => Math.max(...panels.map((panel) => panel[part].top));

// `needs` is the part that a panel must have. `look` gives the layer's title, its scale of colours,
// and the pictures of a panel; a layer is painted again only when its title or scale changes.
const LAYERS = {
  colour: {
    needs: "values",
    look: ({ colour }) => ({
      title: colour.is_false ? "False colour" : "sRGB",
      scale: { table: SRGB_GREY, low: 0, high: colour.white },
      channels: (panel) => colour.weights.map((weights) => panel.values.sumOfBands(weights)),
    }),
  },
  band: {
    needs: "values",
    look: (scene, { band }) => ({
      title: `At ${bandName(scene, band)}`,
      scale: { table: scene.unit === "frame" ? LINEAR_GREY : SRGB_GREY, low: 0, high: scene.white },
      channels: (panel) => [panel.values.band(band)],
    }),
  },
  error: {
    needs: "truth",
    look: (scene, { band, error, range }) =>
      error === "rms"
        ? {
            title: "Rms error",
            scale: { table: BLACK_TO_YELLOW, low: 0, high: Number(range) },
            channels: (panel) => [rmsError(panel)],
          }
        : {
            title: `Estimate − truth at ${bandName(scene, band)}`,
            scale: { table: BLUE_WHITE_RED, low: -range, high: Number(range) },
            channels: (panel) => [bandError(panel, band)],
          },
  },
  std: {
    needs: "std",
    look: (scene, { band }, panels) => ({
      title: `Standard deviation at ${bandName(scene, band)}`,
      scale: { table: BLACK_TO_YELLOW, low: 0, high: commonTop(panels, "std") },
      channels: (panel) => [panel.std.band(band)],
    }),
  },
  residual: {
    needs: "residual",
    isOnDetector: true,
    look: (scene, state, panels) => ({
      title: "Snapshot − fit",
      scale: { table: BLUE_WHITE_RED, low: -commonTop(panels, "residual"), high: commonTop(panels, "residual") },
      channels: (panel) => [panel.residual.band(0)],
    }),
  },
};
