// What scored the traces, and the hashes by which a verdict can be reproduced.

const MOST_SCORERS_NAMED = 5;
const MOST_AUDITS = 50;
const READ_REFERENCES = "The scorer read the reference answers and gold traces";

const tracesOfRun = groupBy(traces, (trace) => trace.run);
const auditsOf = (run) => [
  ...new Set((tracesOfRun.get(run) ?? []).flatMap((trace) => trace.audit ?? [])),
];

function describeScorers() {
  const named = about.runs.map((_, run) =>
    [...new Set(auditsOf(run).map((audit) => audit.scorer))].slice(0, MOST_SCORERS_NAMED),
  );
  const distinct = [...new Set(named.flat())];
  if (distinct.length < 2 || about.runs.length < 2)
    return distinct.map((text) => `Scored by ${text}`).join("\n");
  return about.runs.map(({ name }, run) => `${name}: scored by ${named[run].join("; ")}`).join("\n");
}

function describeReferences() {
  const reading = about.runs.filter((_, run) => auditsOf(run).some((one) => one.readsReferences));
  const which = about.runs.length > 1 ? ` in ${reading.map((run) => run.name).join(", ")}` : "";
  return reading.length ? `${READ_REFERENCES}${which}, so its scores are not blind.` : "";
}

const drawHash = (name, hash) =>
  element("div", {}, name, " ", hash ? span("hash", hash) : "is too large to hash");

const drawAudit = ({ scorer, version, files = [], readsReferences }) => [
  element("div", {}, version && `Misstep ${version}: `, scorer),
  readsReferences && element("div", {}, READ_REFERENCES),
  files.map(([name, hash]) => drawHash(name, hash)),
];

function drawTraceAudit({ hash, audit }) {
  if (!hash) return null;
  const summary = element("summary", {}, span("line", `trace ${hash.slice(0, 12)}`));
  const draw = () => element("div", {}, drawHash("trace", hash), audit && drawAudit(audit));
  return labelled("Audit", foldable({ class: "given audit" }, summary, draw));
}

function drawAuditTrail() {
  const all = about.runs.flatMap(({ name }, run) => auditsOf(run).map((audit) => [name, audit]));
  if (!all.length) return [];
  const drawOne = ([name, audit]) =>
    element("div", { class: "trail" }, element("b", {}, name), drawAudit(audit));
  const note = "Hashes are SHA-256. Each trace has its own, with its scorer, below its steps.";
  const draw = () => element("div", {}, all.slice(0, MOST_AUDITS).map(drawOne), note);
  return [foldable({ class: "audit" }, element("summary", {}, "Audit trail"), draw)];
}
