// The controls of the report on scored traces.

const SCOPES = ["run", "group"];
const FILTERS = ["search", "verdict", "kind", "tool", "rule", "position", "answer"];
const CONTROLS = ["axis", ...SCOPES, ...FILTERS, "order"];

const ORDERS = {
  score: lowestFirst((trace) => trace.score),
  fault: lowestFirst((trace) => trace.faults[0]?.index),
  id: (a, b) => naturalOrder(a.id, b.id),
};

const readControls = () => valuesOf(CONTROLS);

function offerPositions() {
  const axis = AXES[byId("axis").value];
  const options = axis.labels.map((label, column) => [column, `At ${axis.describe(label)}`]);
  offer("position", "Any position", options, !byId("kind").hidden);
}

function offerOptions() {
  const totals = tally(traces);
  const groups = about.by == null ? [] : [...new Set(traces.map((trace) => trace.group))];
  offer(
    "run",
    "All runs",
    about.runs.map((run, index) => [index, run.name]),
    about.runs.length > 1,
  );
  offer(
    "group",
    `Any ${about.by}`,
    groups.sort(naturalOrder).map((group) => [group, group]),
  );
  offer("verdict", "Any verdict", [
    ["faulty", "Any fault"],
    ...Object.entries(VERDICTS),
    ["dependent", "Has dependent steps"],
  ]);
  offer(
    "kind",
    "Any kind",
    totals.kinds.map(([kind]) => [kind, kind]),
  );
  for (const noun of ["tool", "rule"]) {
    const names = [...countFaults(traces, `${noun}s`).keys()];
    offer(
      noun,
      `Any ${noun}`,
      names.map((name) => [name, name]),
    );
  }
  offer(
    "answer",
    "Any answer",
    [
      ["true", "Answer right"],
      ["false", "Answer wrong"],
      ["null", "Answer undecided"],
    ],
    traces.some((trace) => "correct" in trace),
  );
  offer("order", "Input order", [
    ["score", "Lowest score first"],
    ["fault", "Earliest fault first"],
    ["id", "By id"],
  ]);
  offerPositions();
}

function hasVerdict(trace, verdict) {
  if (verdict === "faulty") return trace.faults.length > 0;
  if (verdict === "ok") return trace.verdict === "ok" || trace.verdict === "abstained";
  if (verdict === "dependent") return trace.steps.some((step) => step.status === "dependent");
  return trace.verdict === verdict;
}

function passes(trace, { search, verdict, kind, tool, rule, position, answer, axis }) {
  const isSought = (fault) =>
    (!kind || fault.kinds.includes(kind)) &&
    (!tool || fault.tools.includes(tool)) &&
    (!rule || fault.rules.includes(rule)) &&
    (!position || AXES[axis].column(fault.index, trace.steps.length) === Number(position));
  return (
    (!verdict || hasVerdict(trace, verdict)) &&
    (!answer || String(trace.correct) === answer) &&
    (!(kind || tool || rule || position) || trace.faults.some(isSought)) &&
    (!search || searchableText(trace).includes(search.trim().toLowerCase()))
  );
}

function tracesInScope() {
  const { run, group } = readControls();
  return traces.filter(
    (trace) => (!run || trace.run === Number(run)) && (!group || trace.group === group),
  );
}

function chooseFilters(filters) {
  for (const name of FILTERS) byId(name).value = filters[name] ?? "";
  drawList();
  byId("traces").scrollIntoView();
}

function chooseScope(scope) {
  for (const name of SCOPES) byId(name).value = scope[name];
  drawAll();
  document.querySelector("#comparison [aria-current] button")?.focus();
}

function drawAll() {
  const inScope = tracesInScope();
  const state = readControls();
  byId("totals").replaceChildren(...drawTotals(inScope, chooseFilters));
  byId("bottlenecks").lastElementChild.replaceChildren(
    drawBottlenecks(inScope, AXES[state.axis], chooseFilters),
  );
  byId("by-tool").lastElementChild.replaceChildren(...drawByTool(inScope, chooseFilters));
  byId("by-rule").lastElementChild.replaceChildren(...drawByRule(inScope, chooseFilters));
  if (!byId("comparison").hidden) {
    byId("comparison").lastElementChild.replaceChildren(...drawComparison(state, chooseScope));
  }
  drawList();
}

function drawList() {
  const state = readControls();
  const rows = tracesInScope().filter((trace) => passes(trace, state));
  if (state.order) rows.sort(ORDERS[state.order]);
  showList(state, [...SCOPES, ...FILTERS], {
    rows,
    total: traces.length,
    draw: drawTrace,
    openAllUpTo: 5,
    isTelling: (trace) => trace.faults.length > 0,
  });
}

function recall() {
  restore(["axis"]);
  offerPositions();
  restore(CONTROLS);
  drawAll();
}

function listen() {
  for (const name of SCOPES) byId(name).onchange = drawAll;
  for (const name of [...FILTERS, "order"]) byId(name).oninput = drawList;
  byId("axis").onchange = () => {
    offerPositions();
    drawAll();
  };
  byId("clear").onclick = () => {
    for (const name of [...SCOPES, ...FILTERS]) byId(name).value = "";
    drawAll();
  };
  listenToList();
  addEventListener("hashchange", recall);
}

byId("scored-by").textContent = describeScorers();
byId("references").textContent = describeReferences();
byId("audit").append(...drawAuditTrail());
byId("legend").append(
  ...Object.entries(STATUSES).map(([status, { name }]) => span("key", sign(status), " ", name)),
);
if (traces.some((trace) => trace.steps.some((step) => step.received))) {
  byId("legend").append(span("key", span("sign swatch"), " not written by the policy"));
}
byId("comparison").hidden = about.runs.length < 2 && about.by == null;
offerOptions();
byId("by-tool").hidden = byId("tool").hidden && !traces.some((trace) => trace.calls);
byId("by-rule").hidden = byId("rule").hidden;
listen();
recall();
