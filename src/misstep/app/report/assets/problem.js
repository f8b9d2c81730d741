// One problem in the list: a line that sums up its search, and its tree once it is opened.

const MOST_TWINS = 12;
const OUTCOMES = {
  right: { sign: "✓", tone: "ok", name: "right" },
  wrong: { sign: "✕", tone: "fault", name: "wrong" },
  undecided: { sign: "?", tone: "dependent", name: "undecided" },
  unknown: { sign: "·", tone: "abstained", name: "" },
  bad: { sign: "!", tone: "bad", name: "" },
};
const STOPS = {
  tokens: "out of tokens",
  steps: "at the limit on steps",
  context: "the context is full",
  revisions: "out of revisions",
  empty: "the policy wrote nothing",
  refused: "the server refused a prompt",
  cut_off: "a step was cut off",
};

const about = JSON.parse(byId("about").textContent);
const problems = [...document.querySelectorAll("script.row")].map((script) => {
  script.remove();
  const text = script.textContent;
  const split = text.indexOf("\n");
  return { ...JSON.parse(text.slice(0, split)), readTree: () => JSON.parse(text.slice(split)) };
});
const problemsByKey = groupBy(problems, (problem) => problem.key);

function outcomeOf(result) {
  if ("error" in result) return "bad";
  return { true: "right", false: "wrong", null: "undecided" }[result.correct] ?? "unknown";
}

function outcomeSign(result) {
  const { sign, tone } = OUTCOMES[outcomeOf(result)];
  return element("span", { class: `sign ${tone}`, "aria-hidden": "true" }, sign);
}

function drawAnswer(result) {
  const { name } = OUTCOMES[outcomeOf(result)];
  if (!result.answer) return "no answer";
  return [element("b", {}, drawPieces(result.answer)), name && ` is ${name}`];
}

function drawResult(problem) {
  if ("error" in problem) return problem.error;
  const why = Object.hasOwn(STOPS, problem.stopped) ? STOPS[problem.stopped] : problem.stopped;
  const unfinished = why ? `unfinished: ${why}` : "unfinished";
  if (!problem.finished && !problem.answer) return unfinished;
  return [drawAnswer(problem), !problem.finished && ` (${unfinished})`];
}

function drawProblem(problem) {
  const outcome = outcomeOf(problem);
  const isSearched = outcome !== "bad";
  const summary = element(
    "summary",
    {},
    outcomeSign(problem),
    span(
      "who",
      span("id", problem.id),
      span("quiet", about.runs.length > 1 && about.runs[problem.run].name),
    ),
    span(
      "what",
      span(`headline ${OUTCOMES[outcome].tone}`, drawResult(problem)),
      span("preview quiet", drawPieces(opening(problem.problem))),
    ),
    span("versus quiet", problem.majority?.differs && ["majority: ", drawAnswer(problem.majority)]),
    span(
      "cost quiet",
      isSearched && [span("", counted(problem.tokens, "token")), span("", sizeOf(problem))],
    ),
    element("span", { class: "score", title: "Score of the trace" }, formatScore(problem.score)),
  );
  return foldable({ class: "trace", "data-outcome": outcome }, summary, () => drawSearch(problem));
}

const sizeOf = ({ nodes, pruned }) =>
  counted(nodes, "node") + (pruned ? `, ${formatCount(pruned)} pruned` : "");

function drawSearch(problem) {
  const { majority, reference, agreement } = problem;
  const tree = problem.readTree();
  const twins = (problem.key ? problemsByKey.get(problem.key) : []).filter(
    (other) => other.run !== problem.run,
  );
  const drawTwin = (other) =>
    element(
      "div",
      {},
      [outcomeSign(other), " ", span("quiet", about.runs[other.run].name), " "],
      drawResult(other),
      span("quiet", ` · ${counted(other.tokens, "token")}`),
    );
  const facts = [
    ["search", drawResult(problem)],
    agreement != null && ["agreement", formatShare(agreement, 1)],
    reference && ["reference", element("b", {}, drawPieces(reference))],
    majority && [
      `majority of ${formatCount(majority.samples)} (${counted(majority.tokens, "token")})`,
      drawAnswer(majority),
    ],
  ].filter(Boolean);
  return element(
    "div",
    { class: "body" },
    problem.error != null && labelled("Bad row", span("prose", problem.error)),
    problem.problem?.length > 0 && labelled("Problem", span("prose", drawPieces(problem.problem))),
    problem.error == null && labelled("Answer", span("prose", facts.map(drawField))),
    tree.nodes?.length > 0 && drawTree(tree),
    twins.length > 0 && labelled("Other runs", twins.slice(0, MOST_TWINS).map(drawTwin)),
    problem.fields.length > 0 && labelled("Input", problem.fields.map(drawField)),
  );
}
