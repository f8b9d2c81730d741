// The traces in the page, and what is counted and filtered about them.

const VERDICTS = {
  fault: "Uncorrected fault",
  corrected: "Every fault corrected",
  ok: "No fault found",
  abstained: "No step scored",
  unfinished: "Too long to score",
  failed: "Scorer failed",
  bad: "Bad row",
};

const UNFINISHED = ["too_long", "timed_out"];

const AXES = {
  "": {
    labels: ["1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11–20", "21+"],
    describe: (label) => `step ${label}`,
    column: (index) => (index < 10 ? index : index < 20 ? 10 : 11),
  },
  fifths: {
    labels: ["0–20%", "20–40%", "40–60%", "60–80%", "80–100%"],
    describe: (label) => `${label} of the trace`,
    column: (index, count) => Math.floor((5 * (index + 0.5)) / count),
  },
};

const about = JSON.parse(byId("about").textContent);
const sharedValues = [];
const traces = [...document.querySelectorAll("script.run")].flatMap((script, run) => {
  script.remove();
  const lines = script.textContent.split("\n").filter(Boolean);
  return lines.map((line) => describeTrace(JSON.parse(line), run));
});

function describeTrace(record, run) {
  // What rows share is in the page once, in the first row that has it.
  for (const [name, number] of Object.entries(record.shared ?? {})) {
    record[name] = sharedValues[number] ??= record[name];
  }
  const steps = record.steps ?? [];
  const faults = [];
  let scoredSteps = 0;
  steps.forEach((step, index) => {
    if (step.score != null) scoredSteps += 1;
    if (step.status !== "fault" && step.status !== "corrected") return;
    const kinds = step.evidence?.map((item) => words(item.kind)) ?? ["low score"];
    const { tools = [], rules = [] } = step;
    const corrected = step.status === "corrected";
    faults.push({ index, kinds: [...new Set(kinds)], tools, rules, corrected });
  });
  let verdict = scoredSteps ? "ok" : "abstained";
  if (faults.length) verdict = "corrected";
  if (steps.some((step) => step.failure)) verdict = "failed";
  if (steps.some((step) => UNFINISHED.includes(step.abstention))) verdict = "unfinished";
  if (faults.some((fault) => !fault.corrected)) verdict = "fault";
  if ("error" in record) verdict = "bad";
  return Object.assign(record, { run, steps, faults, scoredSteps, verdict });
}

const isLucky = (trace) => trace.correct === true && trace.verdict === "fault";

function searchableText(trace) {
  trace.searchable ??= [
    trace.id,
    trace.error,
    plainText(trace.problem),
    ...trace.steps.flatMap((step) => [
      step.speaker,
      plainText(step.text),
      step.reason,
      step.failure,
      ...(step.received ?? []).map((entry) => plainText(entry.text)),
    ]),
    ...(trace.passages ?? []).map((entry) => plainText(entry.text)),
    ...trace.fields.map(([, value]) => value),
  ]
    .join("\n")
    .toLowerCase();
  return trace.searchable;
}

function tally(someTraces) {
  const totals = { rows: someTraces.length, steps: 0, scoredSteps: 0, scores: 0, scoreSum: 0 };
  Object.assign(totals, { answers: 0, right: 0, lucky: 0, kinds: new Map() });
  for (const verdict in VERDICTS) totals[verdict] = 0;
  for (const trace of someTraces) {
    totals[trace.verdict] += 1;
    totals.steps += trace.steps.length;
    totals.scoredSteps += trace.scoredSteps;
    totals.scores += trace.score != null;
    totals.scoreSum += trace.score ?? 0;
    totals.answers += typeof trace.correct === "boolean";
    totals.right += trace.correct === true;
    totals.lucky += isLucky(trace);
    for (const kind of trace.faults.flatMap((fault) => fault.kinds)) {
      totals.kinds.set(kind, (totals.kinds.get(kind) ?? 0) + 1);
    }
  }
  totals.traces = totals.rows - totals.bad;
  totals.kinds = [...totals.kinds].sort((a, b) => b[1] - a[1]);
  return totals;
}
