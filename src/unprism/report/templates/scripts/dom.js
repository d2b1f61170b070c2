// Small helpers for the document.

const byId = (id) => document.getElementById(id);
const stored = (id) => JSON.parse(byId(id).textContent);
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const short = (value, digits = 3) => String(Number(value.toPrecision(digits))).replace("-", "−");

// Strings among `children` become text nodes, so a name is never read as markup.
function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}

const doubtBadge = (panel) => panel.verdict?.doubtful && element("span", { class: "doubtful" }, "doubtful");
