// One trace in the list: a line that sums it up, and its steps once it is opened.

const STRIP_CELLS = 24;
const STEPS_AT_ONCE = 1000;
const STEPS_IN_SIGHT = 5;
const MOST_LINKS = 12;

const tracesById = groupBy(about.runs.length > 1 ? traces : [], (trace) => trace.id);

const drawTrace = (trace) =>
  foldable({ class: "trace", "data-verdict": trace.verdict }, drawLine(trace), () =>
    drawBody(trace),
  );

function headline(trace) {
  if (trace.verdict === "bad") return trace.error;
  if (trace.verdict === "failed") {
    const index = trace.steps.findIndex((step) => step.failure);
    return `no verdict on step ${index + 1}: ${trace.steps[index].failure}`;
  }
  const fault = trace.faults.find(({ corrected }) => !corrected) ?? trace.faults[0];
  if (!fault || trace.verdict === "unfinished") return VERDICTS[trace.verdict].toLowerCase();
  const note = fault.corrected ? " (corrected)" : "";
  const all = trace.faults.length > 1 ? `${counted(trace.faults.length, "fault")} · ` : "";
  return `${all}step ${fault.index + 1}${note}: ${trace.steps[fault.index].reason ?? "fault"}`;
}

function drawLine(trace) {
  const origin = [about.runs.length > 1 && about.runs[trace.run].name, trace.group];
  const answer = { true: "answer right", false: "answer wrong", null: "answer undecided" }[
    trace.correct
  ];
  return element(
    "summary",
    {},
    sign(trace.verdict),
    span("who", span("id", trace.id), span("quiet", origin.filter(Boolean).join(" · "))),
    span(
      "what",
      span(`headline ${trace.verdict}`, headline(trace)),
      span("preview quiet", drawPieces(opening(trace.problem))),
    ),
    span(`answer ${isLucky(trace) ? "lucky" : "quiet"}`, answer),
    drawStrip(trace),
    element("span", { class: "score", title: "Score of the trace" }, formatScore(trace.score)),
  );
}

/** A cell a step; in a long trace each cell shows the worst of several. */
function drawStrip({ steps }) {
  const size = Math.ceil(steps.length / STRIP_CELLS);
  const cells = [];
  for (let start = 0; start < steps.length; start += size) {
    const present = new Set(steps.slice(start, start + size).map((step) => step.status));
    cells.push(
      element("i", { class: Object.keys(STATUSES).find((status) => present.has(status)) }),
    );
  }
  const label = counted(steps.length, "step");
  return element("span", { class: "strip", role: "img", "aria-label": label, title: label }, cells);
}

function drawBody(trace) {
  const twins = (tracesById.get(trace.id) ?? []).filter(
    (other) => other.run !== trace.run && plainText(other.problem) === plainText(trace.problem),
  );
  const drawTwin = (other) =>
    element(
      "div",
      {},
      sign(other.verdict),
      " ",
      element("b", {}, about.runs[other.run].name),
      " ",
      headline(other),
    );
  return element(
    "div",
    { class: "body" },
    trace.error != null && labelled("Bad row", span("prose", trace.error)),
    drawGiven("Context", trace.context, "turn", true),
    drawGiven("Tools", trace.tools, "offered tool", true),
    drawGiven("Passages", trace.passages, "passage"),
    trace.problem?.length > 0 && labelled("Problem", span("prose", drawPieces(trace.problem))),
    trace.steps.length > 0 && drawSteps(trace),
    drawGiven("Gold", trace.gold, "step"),
    twins.length > 0 && labelled("Other runs", twins.slice(0, MOST_LINKS).map(drawTwin)),
    trace.fields.length > 0 && labelled("Input", trace.fields.map(drawField)),
    drawTraceAudit(trace),
  );
}

function drawSteps({ steps, faults }) {
  const uses = steps.flatMap((step, index) =>
    (step.depends_on ?? []).map((cause) => [cause, index]),
  );
  const usesOf = groupBy(uses, ([cause]) => cause);
  const correctedBy = groupBy(steps.keys(), (index) => steps[index].corrected_in);
  const list = element("ol", { class: "steps" });
  const more = linkButton("", () => drawUpTo(list.children.length + STEPS_AT_ONCE));

  function drawUpTo(count) {
    for (let index = list.children.length; index < Math.min(count, steps.length); index++) {
      const { depends_on: causes = [], corrected_in: correction } = steps[index];
      const item = drawStep(steps[index], index, [
        links("depends on", causes),
        links("corrected in", correction == null ? [] : [correction]),
        links(
          "corrects",
          (correctedBy.get(index) ?? []).filter((other) => other !== index),
        ),
        links(
          "carried into",
          (usesOf.get(index) ?? []).map(([, user]) => user),
        ),
      ]);
      list.append(fill(item, {}, [drawReceived(steps[index])]));
    }
    const left = steps.length - list.children.length;
    more.textContent = `Show more (${counted(left, "step")} left)`;
    if (!left) more.remove();
  }

  function goTo(index) {
    drawUpTo(index + 1);
    list.children[index]?.focus({ preventScroll: true });
    list.children[index]?.scrollIntoView({ block: "nearest" });
  }

  function links(relation, indices) {
    const link = (index, place) => [
      place ? ", " : " ",
      linkButton(`step ${index + 1}`, () => goTo(index)),
    ];
    const rest = indices.length - MOST_LINKS;
    return (
      indices.length > 0 &&
      span(
        "links",
        relation,
        indices.slice(0, MOST_LINKS).map(link),
        rest > 0 && ` and ${rest} more`,
      )
    );
  }

  const isFarDown = faults.at(-1)?.index >= STEPS_IN_SIGHT;
  const shortcuts =
    isFarDown &&
    links(
      "Go to the fault in",
      faults.map((fault) => fault.index),
    );
  const container = element(
    "div",
    {},
    shortcuts && element("p", { class: "shortcuts" }, shortcuts),
    list,
    more,
  );
  drawUpTo(STEPS_AT_ONCE);
  return container;
}
