// One step with its verdict.

// In order of severity. Each has a sign, so that colour is never the only cue.
const STATUSES = {
  fault: { sign: "✕", name: "fault" },
  corrected: { sign: "↺", name: "corrected" },
  dependent: { sign: "↳", name: "dependent" },
  failed: { sign: "!", name: "no verdict" },
  ok: { sign: "✓", name: "no fault found" },
  abstained: { sign: "·", name: "not scored" },
};

const sign = (status) =>
  element(
    "span",
    { class: `sign ${status}`, "aria-hidden": "true" },
    STATUSES[status]?.sign ?? "!",
  );

/** What a judge wrote, folded away. Its formulas are typeset when it is first opened. */
function drawCritique({ critique, suggestion }) {
  const parts = Object.entries({ Critique: critique, "Suggested fix": suggestion }).filter(
    ([, text]) => text,
  );
  if (!parts.length) return null;
  const title = critique && suggestion ? "Critique and suggested fix" : parts[0][0];
  return foldable({ class: "critique" }, element("summary", {}, title), () =>
    element(
      "div",
      {},
      parts.map(([label, text]) => labelled(label, span("prose", drawPieces(text)))),
    ),
  );
}

const drawLabel = (label) =>
  element(
    "span",
    { class: "step-label", "data-label": label, title: "The label in the input, not a verdict" },
    "labelled ",
    element("b", {}, label),
  );

const LONGEST_BOLD_REASON = 140;

function drawStep(step, index, links) {
  const status = STATUSES[step.status].name;
  const isNotable = step.status !== "ok" && step.status !== "abstained";
  const state = step.status === "abstained" ? words(step.abstention ?? status) : status;
  const reason = step.reason !== state && step.reason;
  const isLong = reason && reason.length > LONGEST_BOLD_REASON;
  const kinds = [...new Set(step.evidence?.map((item) => words(item.kind)))];
  const isInReason = ({ found, expected }) =>
    reason && reason.includes(found) && reason.includes(expected);
  const values = (step.evidence ?? [])
    .filter((item) => "found" in item && !isInReason(item))
    .map(({ found, expected }) =>
      span("values", "found ", element("b", {}, found), ", expected ", element("b", {}, expected)),
    );
  const parts = drawParts(step);
  const notes = [
    kinds.map((kind) => span("kind", kind)),
    reason && span(isNotable ? `reason ${isLong ? "long" : ""}` : "quiet", reason),
    step.failure && !step.reason?.includes(step.failure) && span("reason long failure", step.failure),
    values,
    links,
  ]
    .flat()
    .filter(Boolean);
  const isLearned = step.score > 0 && step.score < 1;
  return element(
    "li",
    { class: `step ${step.status}`, tabindex: "-1" },
    span("number", index + 1),
    element(
      "div",
      { class: "content" },
      step.speaker && span("speaker", step.speaker),
      element("div", { class: "prose" }, drawPieces(step.text)),
      notes.length > 0 &&
        element(
          "p",
          { class: "notes" },
          notes.map((note) => [note, " "]),
        ),
      drawCritique(step),
    ),
    element(
      "div",
      { class: "verdict" },
      span("state", sign(step.status), " ", state),
      step.score != null &&
        span(
          "step-score",
          isLearned && element("span", { class: "bar", "--share": step.score }),
          element("span", { title: `Score ${step.score}` }, formatScore(step.score)),
        ),
      step.label && drawLabel(step.label),
      parts.beside,
    ),
    parts.below,
  );
}
