// Elements are built from nodes and never from markup, so trace text stays text.

const byId = (id) => document.getElementById(id);

const element = (tag, properties = {}, ...children) =>
  fill(document.createElement(tag), properties, children);
const shape = (tag, properties = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);

/** Properties named `on…` are listeners; null and false properties and children are left out. */
function fill(node, properties, children) {
  const isGiven = (value) => value != null && value !== false;
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (isGiven(value)) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (isGiven(child)) node.append(child);
  return node;
}

const span = (classes, ...children) => element("span", { class: classes }, children);
const linkButton = (text, onclick) =>
  element("button", { type: "button", class: "link", onclick }, text);

const formatCount = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const formatScore = (score) => (score == null ? "–" : score.toFixed(2));
const words = (name) => name.replaceAll("_", " ");

function formatShare(part, whole) {
  if (!whole) return "–";
  const percent = (100 * part) / whole;
  if (Number.isInteger(percent) || (percent >= 10 && percent <= 99))
    return `${percent.toFixed(0)}%`;
  if (percent < 0.1) return "<0.1%";
  return percent > 99.9 ? ">99.9%" : `${percent.toFixed(1)}%`;
}

const heading = (text, properties = {}) => element("th", { scope: "col", ...properties }, text);
const cell = (...content) => element("td", {}, content);
const table = (headings, rows, footer = []) =>
  element(
    "table",
    {},
    element("thead", {}, element("tr", {}, headings)),
    element("tbody", {}, rows),
    element("tfoot", {}, footer),
  );
const tableRow = (label, cells, properties = {}) =>
  element("tr", properties, element("th", { scope: "row" }, label), cells);

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;

const labelled = (label, ...content) =>
  element("div", { class: "labelled" }, span("label", label), element("div", {}, content));
const drawField = ([name, value]) => span("field", span("quiet", name), " ", value);

/** The content is drawn when it is first opened. */
function foldable(properties, summary, drawContent) {
  const details = element("details", properties, summary);
  const draw = () => {
    if (details.open && details.children.length === 1) details.append(drawContent());
  };
  details.addEventListener("toggle", draw);
  details.setOpen = (open) => {
    details.open = open;
    draw();
  };
  return details;
}
