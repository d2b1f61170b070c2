// What the reader has chosen. It is kept in the address, so Back, reloading and links restore it.

const CASES = stored("cases");
const MOST_ZOOM = 64;
const ADDRESS_DELAY_MS = 150; // browsers refuse a flood of changes to the address
const MENUS = { error: byId("error"), range: byId("range"), measure: byId("measure") };
const regionText = ({ top, bottom, left, right }) => `${top}:${bottom},${left}:${right}`;

// Null unless the text names at least one pixel, and all lie inside the scene.
function parseRegion(text, [, rows, cols]) {
  const found = /^(\d+):(\d+),(\d+):(\d+)$/.exec(text.replaceAll(" ", ""));
  if (!found) return null;
  const [top, bottom, left, right] = found.slice(1).map(Number);
  return top < bottom && bottom <= rows && left < right && right <= cols ? { top, bottom, left, right } : null;
}

const caseNamed = (name) => CASES.find((each) => each.name === name) ?? CASES[0];

// An address may have been edited, and the next scene may be smaller.
function validState(wanted) {
  const { name, shape } = caseNamed(wanted.scene) ?? { name: "", shape: [1, 1, 1] };
  const [bands, rows, cols] = shape;
  const number = (key, otherwise) => (Number.isFinite(parseFloat(wanted[key])) ? parseFloat(wanted[key]) : otherwise);
  const index = (key, count) => clamp(Math.floor(number(key, count / 2)), 0, count - 1);
  const zoom = clamp(number("zoom", 1), 1, MOST_ZOOM);
  const edge = (key, count) => Number(clamp(number(key, 0), 0, count - count / zoom).toFixed(2));
  const option = (key, otherwise) =>
    [...(MENUS[key]?.options ?? [])].some((each) => each.value === wanted[key]) ? wanted[key] : otherwise;
  return {
    scene: name,
    band: index("band", bands),
    row: index("row", rows),
    col: index("col", cols),
    zoom,
    top: edge("top", rows),
    left: edge("left", cols),
    regions: [...new Set(wanted.regions)].filter((text) => parseRegion(text, shape)),
    error: option("error", "band"),
    range: option("range", "0.1"),
    measure: option("measure", MENUS.measure?.options[0].value ?? ""),
    curve: wanted.curve ?? "",
  };
}

const choice = {
  state: null,
  onChange: null,
  addressTimer: null,

  readAddress() {
    clearTimeout(this.addressTimer);
    const given = new URLSearchParams(location.hash.slice(1));
    this.state = validState({ ...Object.fromEntries(given), regions: given.getAll("region") });
    this.onChange();
  },

  address() {
    const { regions, ...rest } = this.state;
    const pairs = [...Object.entries(rest), ...regions.map((text) => ["region", text])];
    return `#${new URLSearchParams(pairs.filter(([, value]) => value !== ""))}`;
  },

  // Only another scene is a step that Back undoes.
  change(changes) {
    clearTimeout(this.addressTimer);
    const isNewScene = "scene" in changes && changes.scene !== this.state.scene;
    const replaceAddress = () => history.replaceState(null, "", this.address());
    if (isNewScene) replaceAddress();
    this.state = validState({ ...this.state, ...changes });
    if (isNewScene) history.pushState(null, "", this.address());
    else this.addressTimer = setTimeout(replaceAddress, ADDRESS_DELAY_MS);
    this.onChange();
  },
};
