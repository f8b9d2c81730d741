// What the policy did not write: results, other turns, offered tools and passages.

const ENTRY_TAGS = {
  result: "result",
  failed: "⚠ failed",
  missing: "⚠ no result",
  stray: "⚠ result with no call",
};
const LONGEST_OPEN_TURN = 600;

const lengthOf = (pieces) =>
  pieces.reduce((size, piece) => size + (piece.count ?? [...piece].length), 0);

function drawEntry(entry) {
  if (entry.kind === "gap") return drawGap(`${formatCount(entry.count)} more`, entry.where);
  const { kind, title, text, of } = entry;
  const classes = { class: "entry", "data-kind": kind };
  const tag = kind === "turn" ? title : ENTRY_TAGS[kind];
  const name = kind !== "turn" && title && span("name", title, of && ` ${of}`);
  const size = lengthOf(text);
  const draw = () => element("div", { class: "verbatim" }, drawPieces(text));
  if (kind === "turn" && size <= LONGEST_OPEN_TURN) {
    return element("div", classes, element("div", { class: "head" }, span("tag", tag), draw()));
  }
  const isCut = text.length > 1;
  const glimpse = kind === "missing" ? "" : size ? text[0].slice(0, PREVIEW_CHARACTERS) : "(empty)";
  const head = [
    tag && span("tag", tag),
    span("line", name, " ", span("glimpse", glimpse)),
    size > PREVIEW_CHARACTERS && span("size", counted(size, "character"), isCut && ", cut"),
  ];
  if (!size) return element("div", classes, element("div", { class: "head" }, head));
  return foldable(classes, element("summary", {}, head), draw);
}

const drawReceived = ({ received }) =>
  received &&
  element(
    "div",
    { class: "received", role: "group", "aria-label": "Not written by the policy" },
    received.map(drawEntry),
  );

/** A list such as the offered tools, folded to one line. */
function drawGiven(label, entries, noun, showsTitles = false) {
  if (!entries) return null;
  const count = entries.reduce((total, entry) => total + (entry.count ?? 1), 0);
  const titles = showsTitles && entries.flatMap((entry) => entry.title ?? []).join(", ");
  const summary = element(
    "summary",
    {},
    span("line", counted(count, noun), titles && span("glimpse", `: ${titles}`)),
  );
  const draw = () => element("div", { class: "received" }, entries.map(drawEntry));
  return labelled(label, foldable({ class: "given" }, summary, draw));
}
