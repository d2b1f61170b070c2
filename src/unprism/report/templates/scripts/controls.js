// The menus and fields. They only change the state and show it, so they cannot drift from it.

function listenToViewerControls() {
  byId("scene").onchange = () => choice.change({ scene: CASES[byId("scene").selectedIndex].name });
  byId("band").oninput = () => choice.change({ band: byId("band").value });
  for (const id of ["error", "range", "curve"]) byId(id).onchange = (event) => choice.change({ [id]: event.target.value });
  for (const id of ["row", "col"]) byId(id).onchange = () => goToPixel(Number(byId("row").value), Number(byId("col").value));
  byId("zoom-in").onclick = () => zoomBy(2);
  byId("zoom-out").onclick = () => zoomBy(0.5);
  byId("region").oninput = () => byId("region").setCustomValidity("");
  byId("new-region").onsubmit = addTypedRegion;
  byId("scene-menu").hidden = CASES.length === 1 && !byId("scores");
  ERROR_CONTROLS.hidden = false;
  ERROR_CONTROLS.remove(); // a case with a truth puts them beside its error pictures

  for (const link of document.querySelectorAll("a[data-scene]")) {
    link.onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      choice.change({ scene: link.dataset.scene });
      byId("viewer").scrollIntoView();
    };
  }
}

function addTypedRegion(event) {
  event.preventDefault();
  const field = byId("region");
  const { shape } = caseNamed(choice.state.scene);
  const region = parseRegion(field.value, shape);
  if (region) {
    choice.change({ regions: [...choice.state.regions, regionText(region)] });
    field.value = "";
  } else {
    field.setCustomValidity(`Give rows and columns, such as 0:${shape[1]},0:${shape[2]} for the whole scene.`);
    field.reportValidity();
  }
}

function regionItem(text, index) {
  const remove = element("button", { "aria-label": `Remove region ${index + 1}` }, "Remove");
  remove.onclick = () => choice.change({ regions: choice.state.regions.filter((other) => other !== text) });
  const item = element("li", {}, `${index + 1} `, element("code", {}, `--region ${text}`), remove);
  item.style.borderColor = regionColour(index);
  return item;
}

function showViewerControls(scene, state) {
  const [bands, rows, cols] = scene.shape;
  byId("scene").selectedIndex = CASES.indexOf(scene);
  for (const [id, count] of Object.entries({ band: bands, row: rows, col: cols })) {
    byId(id).max = count - 1;
    byId(id).value = state[id];
  }
  for (const menu of ERROR_CONTROLS.elements) menu.value = state[menu.id];
  byId("band-label").textContent = scene.unit === "frame" ? "Frame" : "Band";
  byId("band-name").textContent = scene.unit === "nm" ? bandName(scene, state.band) : state.band;
  byId("zoom").textContent = `${short(state.zoom, 2)}×`;
  byId("regions").replaceChildren(...state.regions.map(regionItem));
}

// Captures have other scores than simulations. A table that lacks the chosen one shows its first.
function showMeasure(measure) {
  byId("measure").value = measure;
  for (const group of document.querySelectorAll(".by-measure")) {
    const tables = [...group.children];
    const shown = tables.find((table) => table.dataset.measure === measure) ?? tables[0];
    for (const table of tables) table.hidden = table !== shown;
  }
}
