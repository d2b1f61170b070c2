// Each cube's verdict, fit and calibration, and what packing it has cost.

function verdictOf(panel) {
  if (!panel.verdict) return [];
  const { doubtful, causes } = panel.verdict;
  const words = doubtful ? "Do not trust this cube as it is." : "No sign of a fault that matters.";
  return [
    element("p", { class: `verdict ${doubtful ? "worse" : "better"}` }, words),
    causes.length > 0 && element("ul", {}, ...causes.map((cause) => element("li", {}, cause))),
  ];
}

function factList([title, lines]) {
  const entries = lines.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]);
  return element("div", {}, element("h4", {}, title), element("dl", {}, ...entries));
}

function factCard(panel) {
  const heading = element("div", {}, element("h3", {}, panel.name, " ", doubtBadge(panel)), ...verdictOf(panel));
  return element("div", { class: "card" }, heading, ...panel.facts.map(factList));
}

function showFacts(panels) {
  byId("facts").replaceChildren(...panels.filter((panel) => panel.facts?.length || panel.verdict).map(factCard));
  const errors = panels
    .filter((panel) => panel.values)
    .map(({ name, values: { error } }) => `${name} ${short(error.rms, 2)} (${short(error.largest, 2)})`);
  byId("packing").textContent =
    "The page holds every pixel of every band, rounded to keep it small. " +
    `The rounding's rms (and largest) error: ${errors.join("; ")}.`;
}
