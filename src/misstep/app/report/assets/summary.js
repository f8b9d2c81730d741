// The totals, the comparison and the bottlenecks. `choose` sets filters on the list.

const MOST_GROUPS_COMPARED = 50;

function drawTotals(someTraces, choose) {
  const totals = tally(someTraces);
  const tile = (name, label, value, detail, filters) =>
    element(
      filters ? "button" : "div",
      {
        class: "tile",
        "data-total": name,
        ...(filters && { type: "button", onclick: () => choose(filters) }),
      },
      span("label", label),
      span("value", value),
      span("quiet", detail),
    );
  const shareOfTraces = (count) => `${formatShare(count, totals.traces)} of traces`;
  const verdictTile = (verdict, count, detail = shareOfTraces(count)) =>
    tile(verdict, [sign(verdict), " ", VERDICTS[verdict]], formatCount(count), detail, { verdict });
  const unscored = totals.abstained
    ? `${formatCount(totals.abstained)} with no step scored`
    : undefined;
  return [
    tile("traces", "Traces", formatCount(totals.traces), counted(totals.steps, "step"), {}),
    verdictTile("fault", totals.fault),
    totals.corrected > 0 && verdictTile("corrected", totals.corrected),
    verdictTile("ok", totals.ok + totals.abstained, unscored),
    totals.unfinished > 0 && verdictTile("unfinished", totals.unfinished),
    totals.failed > 0 && verdictTile("failed", totals.failed),
    totals.bad > 0 && verdictTile("bad", totals.bad, "left out of every share"),
    totals.answers > 0 &&
      tile(
        "lucky",
        "Right answer, faulty step",
        formatCount(totals.lucky),
        `of ${counted(totals.right, "right answer")}`,
        { verdict: "fault", answer: "true" },
      ),
    tile(
      "coverage",
      "Coverage",
      formatShare(totals.scoredSteps, totals.steps),
      "of steps have a score",
    ),
  ].filter(Boolean);
}

const problemCount = (someTraces) =>
  new Set(
    someTraces
      .filter((trace) => trace.verdict !== "bad")
      .map((trace) => plainText(trace.problem) || trace),
  ).size;

/** Wilson's score interval, which unlike a bootstrap stays honest at 0% and in small groups. */
function formatInterval(share, count) {
  if (!count) return "–";
  const weight = 1.96 ** 2 / count;
  const reach = Math.sqrt(weight * share * (1 - share) + weight ** 2 / 4);
  const end = (side) => Math.round((100 * (share + weight / 2 + side * reach)) / (1 + weight));
  return `${end(-1)}–${end(1)}%`;
}

function drawComparison(chosen, choose) {
  const manyRuns = about.runs.length > 1;
  const all = [...groupBy(traces, (trace) => `${trace.run} ${trace.group}`).values()];
  const groups = all
    .sort((a, b) => b.length - a.length)
    .slice(0, MOST_GROUPS_COMPARED)
    .sort(([a], [b]) => naturalOrder(a.group ?? "", b.group ?? "") || a.run - b.run);
  const hasAnswers = traces.some((trace) => typeof trace.correct === "boolean");
  const hasFailures = traces.some((trace) => ["failed", "unfinished"].includes(trace.verdict));
  const rows = groups.map((members) => {
    const { run, group } = members[0];
    const filters = { run: manyRuns ? String(run) : "", group: group ?? "" };
    const isChosen = chosen.run === filters.run && chosen.group === filters.group;
    const name = [group, manyRuns && about.runs[run].name].filter(Boolean).join(" · ");
    const totals = tally(members);
    const faulty = members.filter((trace) => trace.faults.length).length;
    const bar = element("span", { class: "bar fault", "--share": faulty / (totals.traces || 1) });
    return tableRow(
      linkButton(name, () => choose(isChosen ? { run: "", group: "" } : filters)),
      [
        cell(formatCount(totals.traces)),
        cell(bar, span("share", formatShare(faulty, totals.traces))),
        cell(span("quiet", formatInterval(faulty / totals.traces, problemCount(members)))),
        cell(formatCount(totals.corrected)),
        hasFailures && cell(formatCount(totals.failed + totals.unfinished)),
        hasAnswers && cell(formatShare(totals.right, totals.answers)),
        hasAnswers && cell(formatCount(totals.lucky)),
        cell(formatScore(totals.scores ? totals.scoreSum / totals.scores : null)),
        cell(formatShare(totals.scoredSteps, totals.steps)),
        element("td", { class: "words" }, totals.kinds[0]?.[0] ?? "–"),
      ],
      { "aria-current": isChosen && "true" },
    );
  });
  const headings = [
    heading([about.by, manyRuns && "run"].filter(Boolean).join(" · ")),
    heading("Traces"),
    heading("With a fault"),
    heading("95% interval", {
      title: "Wilson's, with each distinct problem counted as one observation",
    }),
    heading("All corrected"),
    hasFailures && heading("Not judged", { title: "The scorer failed on a step, or it was too long" }),
    hasAnswers && ["Answer right", "Right through a fault"].map((text) => heading(text)),
    heading("Mean score", { title: "Over the traces that have a score" }),
    heading("Coverage"),
    heading("Commonest fault", { class: "words" }),
  ];
  const note = `The ${groups.length} largest of ${counted(all.length, "group")}. The filter lists all.`;
  return [
    table(headings, rows),
    all.length > groups.length && element("p", { class: "empty" }, note),
  ].filter(Boolean);
}

function countByPosition(someTraces, axis) {
  const zeros = () => axis.labels.map(() => 0);
  const kinds = new Map();
  const [steps, faults] = [zeros(), zeros()];
  for (const trace of someTraces) {
    const columnOf = (index) => axis.column(index, trace.steps.length);
    for (const index of trace.steps.keys()) steps[columnOf(index)] += 1;
    for (const fault of trace.faults) {
      faults[columnOf(fault.index)] += 1;
      for (const kind of fault.kinds) {
        if (!kinds.has(kind)) kinds.set(kind, zeros());
        kinds.get(kind)[columnOf(fault.index)] += 1;
      }
    }
  }
  return { kinds: [...kinds].sort((a, b) => sum(b[1]) - sum(a[1])), steps, faults };
}

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

function drawBottlenecks(someTraces, axis, choose) {
  const { kinds, steps, faults } = countByPosition(someTraces, axis);
  if (!kinds.length) return element("p", { class: "empty" }, "No fault was found.");
  const columns = [...steps.keys()].slice(0, steps.findLastIndex(Boolean) + 1);
  const hottest = Math.max(...kinds.map(([, counts]) => Math.max(...counts)));
  const heatCell = (kind, count, column) =>
    element(
      "td",
      { class: "heat" },
      count > 0 &&
        element(
          "button",
          {
            type: "button",
            "--heat": count / hottest,
            "aria-label": `${kind} at ${axis.describe(axis.labels[column])}: ${count}`,
            onclick: () => choose({ kind, position: String(column) }),
          },
          formatCount(count),
        ),
    );
  const rows = kinds.map(([kind, counts]) =>
    tableRow(
      linkButton(kind, () => choose({ kind })),
      [
        cell(
          element("span", { class: "bar fault", "--share": sum(counts) / sum(kinds[0][1]) }),
          span("share", formatCount(sum(counts))),
        ),
        columns.map((column) => heatCell(kind, counts[column], column)),
      ],
    ),
  );
  const rates = tableRow("Share of steps that are faulty", [
    cell(formatShare(sum(faults), sum(steps))),
    columns.map((column) =>
      element(
        "td",
        { class: "heat", title: `${faults[column]} of ${steps[column]}` },
        formatShare(faults[column], steps[column]),
      ),
    ),
  ]);
  const positions = columns.map((column) => heading(axis.labels[column], { class: "heat" }));
  return table([heading("Kind of fault"), heading("Steps"), positions], rows, rates);
}
