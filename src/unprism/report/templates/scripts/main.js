// Draws the page from the state, whenever that changes.

let onShow = null; // the case that is unpacked and drawn
let isUnpacking = false;
const lastDrawn = {};

function drawIfChanged(part, inputs, draw) {
  const key = JSON.stringify(inputs);
  if (lastDrawn[part] !== key) draw();
  lastDrawn[part] = key;
}

async function showViewer() {
  const wanted = () => caseNamed(choice.state.scene);
  showViewerControls(wanted(), choice.state);
  if (isUnpacking) return; // that call goes on to show the latest state

  while (onShow?.scene !== wanted()) {
    const scene = wanted();
    isUnpacking = true;
    byId("viewer").ariaBusy = "true";
    const panels = await unpackPanels(scene.panels).finally(() => (isUnpacking = false));
    onShow = { scene, panels, tiles: new Tiles(scene, panels) };
    showFacts(panels);
  }

  const { scene, panels, tiles } = onShow;
  const { state } = choice;
  tiles.show(state);
  drawIfChanged("spectra", [scene.name, state.band, state.row, state.col, state.regions], () => drawSpectra(scene, panels, state));
  drawIfChanged("convergence", [scene.name, state.curve], () => drawConvergence(panels, state.curve));
  byId("viewer").ariaBusy = "false";
}

choice.onChange = () => {
  if (byId("measure")) showMeasure(choice.state.measure);
  if (CASES.length) showViewer();
};

const plotsOfTime = stored("against-time");
// Methods get their colours in the tables' order, whichever scene the address opens.
for (const { method } of plotsOfTime.flatMap((plot) => plot.series)) methodColour(method);
document.querySelectorAll(".against-time").forEach((box, index) => drawAgainstTime(box, plotsOfTime[index]));

if (byId("measure")) byId("measure").onchange = (event) => choice.change({ measure: event.target.value });
if (CASES.length) listenToViewerControls();
addEventListener("popstate", () => choice.readAddress());
choice.readAddress();
