// Draws the pieces of a text: prose, formulas, blocks of code and calls.

const PREVIEW_CHARACTERS = 200;

const isBlock = (piece) => piece?.pieces != null;

function drawPieces(pieces = []) {
  return pieces.map((piece, index) => {
    if (typeof piece !== "string") return drawPiece(piece);
    // A block has lines of its own, so the line breaks around it would add empty ones.
    const text = isBlock(pieces[index - 1]) ? piece.trimStart() : piece;
    return isBlock(pieces[index + 1]) ? text.trimEnd() : text;
  });
}

function drawPiece(piece) {
  if (piece.kind === "gap") return drawGap(counted(piece.count, "character"), piece.where);
  if (piece.kind === "block") return drawBlock(piece);
  if (piece.kind === "call") return drawCall(piece);
  const [opener, closer] = piece.ends ?? ["", ""];
  const runs = piece.runs.map((run, index) => (index % 2 ? element("mark", {}, run) : run));
  const source = span(piece.kind === "code" ? "code" : "source", opener, runs, closer);
  if (piece.kind === "inline" || piece.kind === "display") typesetSoon(source, piece);
  return span(`piece ${piece.kind}`, source, drawFixes(piece));
}

const drawGap = (amount, where) =>
  span(
    "gap",
    `${amount} not shown; the whole is in the input and the scored file`,
    where && [", in this row’s ", span("code", where)],
  );

const drawRule = (rule) => element("span", { class: "rule", title: `Breaks rule ${rule}` }, rule);

const drawFixes = ({ fixes = [], rules = [] }) =>
  fixes.map((fix, index) => [
    rules[index] ? drawRule(rules[index]) : null,
    fix ? element("ins", { title: `Expected ${fix}` }, fix) : null,
  ]);

function drawBlock(piece) {
  const code = drawPieces(piece.pieces);
  const marked = piece.marked ? element("mark", { class: "all" }, code) : code;
  return element("code", { class: "block" }, marked, drawFixes(piece));
}

/** An argument often breaks several rules, so they are listed below and leave the call whole. */
function drawOpenCall(call) {
  const bare = (piece) => (piece.fixes ? { ...piece, fixes: [] } : piece);
  const notes = [...call.pieces, call].flatMap((piece) =>
    drawFixes(piece).map((fix) =>
      element(
        "div",
        { class: "breach" },
        span("place", piece === call ? "the whole call" : span("code", sourceOf(piece))),
        fix,
      ),
    ),
  );
  return element("div", {}, drawBlock({ ...bare(call), pieces: call.pieces.map(bare) }), notes);
}

/** One line, unless a fault is marked in it. */
function drawCall(piece) {
  const source = sourceOf(piece);
  const rest = source.startsWith(piece.name) ? source.slice(piece.name.length) : ` ${source}`;
  const summary = element(
    "summary",
    {},
    span("tag", "call"),
    span("line", span("name", piece.name), span("glimpse", rest.slice(0, PREVIEW_CHARACTERS))),
  );
  const call = foldable({ class: "call" }, summary, () => drawOpenCall(piece));
  call.setOpen(piece.marked || piece.pieces.some((part) => typeof part !== "string"));
  return call;
}

function sourceOf(piece) {
  if (typeof piece === "string") return piece;
  if (piece.kind === "gap") return " … ";
  if (isBlock(piece)) return plainText(piece.pieces);
  const [opener, closer] = piece.ends ?? ["", ""];
  return opener + piece.runs.join("") + closer;
}

const plainText = (pieces = []) => pieces.map(sourceOf).join("");

/** The first pieces of a text, as many as a line may hold. */
function opening(pieces = [], room = PREVIEW_CHARACTERS) {
  const kept = [];
  for (const piece of pieces) {
    const source = sourceOf(piece);
    const isFormula = piece.kind === "inline" || piece.kind === "display";
    const fitsALine = isFormula && !source.includes("\\\\");
    kept.push(fitsALine ? { ...piece, kind: "inline" } : source.slice(0, room));
    room -= source.length;
    if (room <= 0) break;
  }
  return kept;
}
