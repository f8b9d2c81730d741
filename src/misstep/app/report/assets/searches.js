// The controls of the report on searches.

const FILTERS = ["search", "run", "outcome", "versus"];
const CONTROLS = [...FILTERS, "order"];

const isRight = (result) => result.correct === true;
const TESTS = {
  outcome: {
    right: ["Right", isRight],
    wrong: ["Wrong", (problem) => problem.correct === false],
    undecided: ["Undecided", (problem) => problem.correct === null],
    unfinished: ["Unfinished", (problem) => problem.finished === false],
    bad: ["Bad row", (problem) => "error" in problem],
  },
  versus: {
    differs: ["Differs from majority", (problem) => problem.majority?.differs],
    gained: ["Only the search is right", (p) => p.majority && isRight(p) && !isRight(p.majority)],
    lost: ["Only majority is right", (p) => p.majority && !isRight(p) && isRight(p.majority)],
  },
};
const ORDERS = {
  id: (a, b) => naturalOrder(a.id, b.id),
  tokens: lowestFirst((problem) => -(problem.tokens ?? 0)),
  score: lowestFirst((problem) => problem.score),
  agreement: lowestFirst((problem) => problem.agreement),
};

function offerOptions() {
  const names = about.runs.map((run, index) => [index, run.name]);
  const optionsOf = (tests) =>
    Object.entries(tests).map(([value, [label, holds]]) => {
      return [value, `${label} (${formatCount(problems.filter(holds).length)})`];
    });
  const hasMajority = problems.some((problem) => problem.majority);
  offer("run", "All searches", names, names.length > 1);
  offer("outcome", "Any outcome", optionsOf(TESTS.outcome));
  offer("versus", "Against majority: any", optionsOf(TESTS.versus), hasMajority);
  offer("order", "Input order", [
    ["id", "By id"],
    ["tokens", "Most tokens first"],
    ["score", "Lowest score first"],
    ["agreement", "Least agreement first"],
  ]);
}

function searchableText(problem) {
  problem.searchable ??= [
    problem.id,
    problem.error,
    ...[problem.problem, problem.answer].map((pieces) => plainText(pieces ?? [])),
    ...problem.fields.map(([, value]) => value),
  ]
    .join("\n")
    .toLowerCase();
  return problem.searchable;
}

const passes = (problem, state) =>
  (!state.run || problem.run === Number(state.run)) &&
  Object.keys(TESTS).every((name) => !state[name] || TESTS[name][state[name]][1](problem)) &&
  (!state.search || searchableText(problem).includes(state.search.trim().toLowerCase()));

function chooseRun(run) {
  const before = byId("run").value;
  byId("run").value = run;
  drawAll();
  byId("comparison").querySelectorAll("tbody button")[run === "" ? before : run]?.focus();
}

function drawAll() {
  const state = valuesOf(CONTROLS);
  byId("comparison").replaceChildren(drawFigures(about, state.run, chooseRun));
  const rows = problems.filter((problem) => passes(problem, state));
  if (state.order) rows.sort(ORDERS[state.order]);
  showList(state, FILTERS, {
    rows,
    total: problems.length,
    draw: drawProblem,
    openAllUpTo: 2,
    isTelling: (problem) => problem.nodes > 0,
  });
}

function recall() {
  restore(CONTROLS);
  drawAll();
}

function describeModels() {
  const distinct = (name) => [...new Set(about.runs.flatMap((run) => run.settings[name] ?? []))];
  const [policies, scorers] = ["policy", "scorer"].map((name) => distinct(name).join("; "));
  return [policies && `Policy ${policies}`, scorers && `scored by ${scorers}`]
    .filter(Boolean)
    .join(", ");
}

byId("scored-by").textContent = describeModels();
byId("caveats").append(...about.caveats.map((caveat) => element("p", {}, caveat)));
if (about.lines.length) {
  byId("plot").append(...drawPlot(about.lines));
} else {
  byId("plot").hidden = true;
  byId("figures-title").textContent = "Tokens and agreement";
  byId("figures-note").textContent = "No problem has a reference answer, so there is no accuracy.";
}
byId("legend").append(
  ...Object.entries(STATUSES).map(([status, { name }]) => span("key", sign(status), " ", name)),
  span("key", span("node chosen", "chosen")),
  span("key", span("node pruned dropped", span("node-text", "pruned"))),
);
offerOptions();
for (const name of CONTROLS) byId(name).oninput = drawAll;
byId("clear").onclick = () => {
  for (const name of FILTERS) byId(name).value = "";
  drawAll();
};
listenToList();
addEventListener("hashchange", recall);
recall();
