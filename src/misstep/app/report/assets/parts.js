// The named scores that a step's score was made from.

const PARTS_BESIDE_STEP = 3;
const MOST_PROPERTIES_BESIDE_STEP = 8;

const drawPart = ([name, score], hasBar = false) =>
  element(
    "span",
    { class: "part", title: name },
    span("name", name),
    " ",
    hasBar && score >= 0 && score <= 1 && score != null
      ? element("span", { class: "bar", "--share": score })
      : null,
    span("figure", formatScore(score)),
  );

/** Of many parts: a recipe's own, without theirs (`gold.edit`), or else the lowest. */
function tellingParts(parts) {
  const names = new Set(parts.map(([name]) => name));
  const own = parts.filter(([name]) => !name.includes(".") || !names.has(name.split(".")[0]));
  if (own.length < parts.length && own.length <= MOST_PROPERTIES_BESIDE_STEP) return own;
  const scored = own.filter(([, score]) => score != null).sort((a, b) => a[1] - b[1]);
  const highest = scored.at(-1)?.[1];
  // Among counts, such as of wasted tokens, low need not be bad.
  const telling = highest > 1 ? own : scored.filter(([, score]) => score < highest);
  return telling.slice(0, PARTS_BESIDE_STEP);
}

/** What stands `beside` the step and, if that is not all, the table that opens `below` it. */
function drawParts({ parts = [], partsLeftOut = 0 }) {
  if (parts.length <= PARTS_BESIDE_STEP) return { beside: parts.map((part) => drawPart(part)) };
  const below = element("div", { class: "all-parts", hidden: "" });
  const toggle = linkButton(`all ${counted(parts.length + partsLeftOut, "part")}`, () => {
    const rest = partsLeftOut > 0 && drawGap(counted(partsLeftOut, "part"));
    if (!below.firstChild) fill(below, {}, [parts.map((part) => drawPart(part, true)), rest]);
    below.hidden = !below.hidden;
    toggle.setAttribute("aria-expanded", !below.hidden);
  });
  toggle.setAttribute("aria-expanded", false);
  return { beside: [tellingParts(parts).map((part) => drawPart(part)), toggle], below };
}
