// Faults by tool and by rule. `choose` sets filters on the list.

const MOST_NAMES_COMPARED = 50;

/** The tools or rules that faults name, the commonest first, with their faulty steps. */
function countFaults(someTraces, field) {
  const counts = new Map();
  for (const trace of someTraces) {
    for (const name of trace.faults.flatMap((fault) => fault[field])) {
      if (!counts.has(name)) counts.set(name, { steps: 0, traces: new Set() });
      counts.get(name).steps += 1;
      counts.get(name).traces.add(trace);
    }
  }
  return new Map([...counts].sort((a, b) => b[1].steps - a[1].steps));
}

/** For each tool: its calls, those that failed and those with no result. */
function countCalls(someTraces) {
  const counts = new Map();
  for (const [name, ...own] of someTraces.flatMap((trace) => trace.calls ?? [])) {
    const before = counts.get(name);
    counts.set(name, before?.map((count, index) => count + own[index]) ?? own);
  }
  return new Map([...counts].sort((a, b) => b[1][0] - a[1][0]));
}

function drawBreakdown({ noun, names, faults, headings, figuresOf, choose }) {
  if (!names.length) return [element("p", { class: "empty" }, `No ${noun} is named here.`)];
  const most = faults.get(names[0])?.steps ?? 1;
  const rows = names.slice(0, MOST_NAMES_COMPARED).map((name) => {
    const steps = faults.get(name)?.steps ?? 0;
    const bar = element("span", { class: "bar fault", "--share": steps / most });
    return tableRow(
      steps ? linkButton(name, () => choose({ [noun]: name })) : span("unlinked", name),
      [
        cell(bar, span("share", formatCount(steps))),
        figuresOf(name).map((count) => cell(formatCount(count))),
      ],
      { title: name },
    );
  });
  const all = counted(names.length, noun);
  const note = `The first ${rows.length} of ${all}. The filter lists all that have faults.`;
  const titles = headings.map((text) => heading(text));
  return [
    table(titles, rows),
    ...(names.length > rows.length ? [element("p", { class: "empty" }, note)] : []),
  ];
}

function drawByTool(someTraces, choose) {
  const [faults, calls] = [countFaults(someTraces, "tools"), countCalls(someTraces)];
  return drawBreakdown({
    noun: "tool",
    names: [...new Set([...faults.keys(), ...calls.keys()])],
    faults,
    headings: ["Tool", "Faulty steps", "Calls", "Failed", "No result"],
    figuresOf: (name) => calls.get(name) ?? [0, 0, 0],
    choose,
  });
}

function drawByRule(someTraces, choose) {
  const faults = countFaults(someTraces, "rules");
  return drawBreakdown({
    noun: "rule",
    names: [...faults.keys()],
    faults,
    headings: ["Rule", "Faulty steps", "Traces"],
    figuresOf: (name) => [faults.get(name).traces.size],
    choose,
  });
}
