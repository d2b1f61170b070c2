// The pictures of one case: for each layer a tile for each cube, all zoomed and marked alike.

const ERROR_CONTROLS = byId("error-controls");

function mark({ top, bottom, left, right }, [, rows, cols], kind, label) {
  const box = element("div", { class: `mark ${kind}` }, label && element("span", {}, label));
  const percent = (part, whole) => `${(100 * part) / whole}%`;
  Object.assign(box.style, {
    top: percent(top, rows),
    left: percent(left, cols),
    height: percent(bottom - top, rows),
    width: percent(right - left, cols),
  });
  return box;
}

// Keeps a method's before and after next to each other, however the tiles wrap.
function pairsOf(tiles) {
  const pairs = new Map();
  for (const { panel, figure } of tiles) {
    const method = panel.is_truth ? null : panel.method;
    if (!pairs.has(method)) pairs.set(method, element("div", { class: "pair" }));
    pairs.get(method).append(figure);
  }
  return [...pairs.values()];
}

class Tiles {
  constructor(scene, panels) {
    this.scene = scene;
    this.layers = Object.keys(LAYERS)
      .filter((kind) => kind !== "colour" || scene.colour)
      .filter((kind) => panels.some((panel) => panel[LAYERS[kind].needs]))
      .map((kind, index) => this.makeLayer(kind, panels, index === 0));
    byId("layers").replaceChildren(...this.layers.map((layer) => layer.section));
  }

  // A run with only a stored picture appears in the first layer.
  makeLayer(kind, panels, isFirst) {
    const shown = panels.filter((panel) => panel[LAYERS[kind].needs] || (isFirst && panel.picture));
    const tiles = shown.map((panel) => this.makeTile(kind, panel, isFirst));
    const isPaired = shown.some((panel) => panel.side);
    const cells = isPaired ? pairsOf(tiles) : tiles.map((tile) => tile.figure);
    // An empty cell under the truth keeps each method in its column.
    if (panels[0].is_truth && !shown[0].is_truth) cells.unshift(element("div", { class: "under-truth" }));
    const [title, bar] = [element("h3"), element("div")];
    const header = element("header", {}, title, bar, kind === "error" && ERROR_CONTROLS);
    const grid = element("div", { class: isPaired ? "tiles paired" : "tiles" }, ...cells);
    const section = element("section", { class: `layer ${kind}` }, header, grid);
    section.style.setProperty("--count", isPaired ? 2 * cells.length : cells.length);
    return { kind, section, title, bar, tiles: tiles.filter((tile) => tile.canvas), painted: null };
  }

  makeTile(kind, panel, withScores) {
    const scores = withScores && [element("span", {}, panel.caption), " ", doubtBadge(panel)];
    const figure = element("figure", { class: "tile" }, element("figcaption", {}, panel.name, " ", ...(scores || [])));
    if (panel.picture) {
      figure.firstChild.append(element("span", {}, " An earlier release kept only this picture."));
      figure.append(element("img", { src: panel.picture, alt: panel.name }));
      return { panel, figure };
    }
    const { rows, cols } = panel[LAYERS[kind].needs];
    const canvas = element("canvas", { width: cols, height: rows });
    if (LAYERS[kind].isOnDetector) {
      figure.append(canvas);
      return { panel, figure, canvas };
    }
    const sheet = element("div", { class: "sheet" }, canvas, element("div", { class: "marks" }));
    const label = `${panel.name}, ${kind}. The arrow keys choose a pixel.`;
    const frame = element("div", { class: "frame", tabindex: 0, role: "application", "aria-label": label }, sheet);
    listenOnPicture(frame, this.scene.shape, (draft) => this.showMarks(choice.state, draft));
    figure.append(frame);
    return { panel, figure, canvas };
  }

  show(state) {
    for (const layer of this.layers) this.paintLayer(layer, state);
    this.showZoom(state);
    this.showMarks(state, null);
  }

  paintLayer(layer, state) {
    const panels = layer.tiles.map((tile) => tile.panel);
    const { title, scale, channels } = LAYERS[layer.kind].look(this.scene, state, panels);
    const look = `${title} ${scale.high}`;
    if (look === layer.painted) return;
    layer.painted = look;
    layer.title.textContent = title;
    if (layer.kind !== "colour") layer.bar.replaceChildren(colourBar(scale));
    for (const { panel, canvas } of layer.tiles) paint(canvas, channels(panel), scale);
  }

  showZoom({ zoom, top, left }) {
    const [, rows, cols] = this.scene.shape;
    const { style } = byId("layers");
    style.setProperty("--aspect", cols / rows);
    style.setProperty("--zoom", zoom);
    style.setProperty("--top", `${(-100 * zoom * top) / rows}%`);
    style.setProperty("--left", `${(-100 * zoom * left) / cols}%`);
    // Square pixels suit a magnified picture, but would drop thin lines from a shrunken one.
    for (const frame of byId("layers").querySelectorAll(".frame")) {
      frame.classList.toggle("magnified", frame.clientWidth * devicePixelRatio * zoom >= cols);
    }
  }

  showMarks({ row, col, regions }, draft) {
    const { shape } = this.scene;
    const outlined = [...regions.map((text) => parseRegion(text, shape)), ...(draft ? [draft] : [])];
    for (const marks of byId("layers").querySelectorAll(".marks")) {
      const boxes = outlined.map((region, index) => mark(region, shape, "region", String(index + 1)));
      boxes.forEach((box, index) => (box.style.color = regionColour(index)));
      marks.replaceChildren(...boxes, mark({ top: row, bottom: row + 1, left: col, right: col + 1 }, shape, "pixel"));
    }
  }
}
