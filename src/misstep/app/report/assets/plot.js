// Accuracy against tokens, and the table beside it. A share is [value, low, high], from Python.

const PLOT = { width: 480, height: 300, left: 44, right: 14, top: 12, bottom: 42 };
const COLOURS = 7;
// Each line has a shape as well, so that colour is never the only cue.
const MARKERS = [
  "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
  "M-3.7-3.7h7.4v7.4h-7.4z",
  "M0-5 5 4H-5z",
  "M0-5.2 5.2 0 0 5.2-5.2 0z",
  "M0 5 5-4H-5z",
];

const percent = (share) => (share == null ? "–" : `${(100 * share).toFixed(1)}%`);
const points = (share) => `${share < 0 ? "−" : "+"}${Math.abs(100 * share).toFixed(1)}`;
const formatTokens = (tokens) => (tokens == null ? "–" : formatCount(Math.round(tokens)));
const shareRange = ([, low, high]) => `${(100 * low).toFixed(1)}–${percent(high)}`;
const samplesOf = (n) => (n == null ? "matched" : formatCount(n));

const lineStyle = (line, index) => ({
  class: `line ${line.is_baseline ? "baseline" : `colour-${index % COLOURS}`}`,
});
const marker = (index, x, y) =>
  shape("path", {
    class: "marker",
    d: MARKERS[index % MARKERS.length],
    transform: `translate(${x} ${y})`,
  });
const swatch = (line, index) =>
  shape(
    "svg",
    { width: 26, height: 12, "aria-hidden": "true", ...lineStyle(line, index) },
    shape("path", { class: "stroke", d: "M0 6H26" }),
    marker(index, 13, 6),
  );

/** Round numbers on a log axis, as dense as its span allows. */
function logTicks(low, high) {
  const decades = Math.log10(high / low);
  const leads = decades > 3 ? [1] : decades > 0.9 ? [1, 2, 5] : [1, 1.5, 2, 3, 4, 5, 7];
  const ticks = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power++) {
    ticks.push(...leads.map((lead) => lead * 10 ** power));
  }
  const inside = ticks.filter((tick) => tick >= low && tick <= high && Number.isInteger(tick));
  return inside.filter((_, index) => index % Math.ceil(inside.length / 10) === 0);
}

function drawPlot(lines) {
  const { width, height, left, right, top, bottom } = PLOT;
  const all = lines.flatMap((line) => line.points);
  // A log axis has no place for 0 tokens.
  const spent = all.map(([, tokens]) => Math.max(tokens, 1));
  const [least, most] = [Math.min(...spent) / 1.4, Math.max(...spent) * 1.4];
  const floor = Math.min(Math.floor(10 * Math.min(...all.map(([, , share]) => share[1]))), 8);
  const ceiling = Math.max(Math.ceil(10 * Math.max(...all.map(([, , s]) => s[2]))), floor + 2);
  const x = (tokens) =>
    left +
    ((width - left - right) * Math.log(Math.max(tokens, 1) / least)) / Math.log(most / least);
  const y = (share) => top + ((height - top - bottom) * (ceiling - 10 * share)) / (ceiling - floor);
  const text = (content, properties) => shape("text", properties, content);
  const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;

  const axes = [];
  for (let tenth = floor; tenth <= ceiling; tenth++) {
    axes.push(
      shape("path", { d: `M${left} ${y(tenth / 10)}H${width - right}` }),
      text(`${10 * tenth}%`, { x: left - 6, y: y(tenth / 10) + 4, "text-anchor": "end" }),
    );
  }
  for (const tick of logTicks(least, most)) {
    axes.push(
      shape("path", { d: `M${x(tick)} ${top}V${height - bottom + 4}` }),
      text(compact(tick), { x: x(tick), y: height - bottom + 17 }),
    );
  }
  const title = "Mean tokens generated for a problem (log scale)";
  axes.push(text(title, { x: (left + width - right) / 2, y: height - 6 }));

  const drawLine = (line, index) => {
    const course = line.points.map(([, tokens, [value]]) => `${x(tokens)} ${y(value)}`);
    const drawPoint = ([n, tokens, share]) =>
      shape(
        "g",
        { class: "point" },
        shape(
          "title",
          {},
          `${line.label}, n ${samplesOf(n)}: ${percent(share[0])} (${shareRange(share)}) ` +
            `with ${formatTokens(tokens)} tokens`,
        ),
        shape("path", {
          class: "whisker",
          d: `M${x(tokens) - 3} ${y(share[1])}h6m-3 0V${y(share[2])}m-3 0h6`,
        }),
        marker(index, x(tokens), y(share[0])),
      );
    return shape(
      "g",
      lineStyle(line, index),
      shape("path", { class: "stroke", d: `M${course.join("L")}` }),
      line.points.map(drawPoint),
    );
  };
  return [
    shape(
      "svg",
      {
        class: "chart",
        viewBox: `0 0 ${width} ${height}`,
        role: "img",
        "aria-label": "Accuracy against tokens. The points are listed below.",
      },
      shape("g", { class: "axes" }, axes),
      lines.map(drawLine).reverse(),
    ),
    element(
      "figcaption",
      { class: "legend" },
      lines.map((line, index) => span("key", swatch(line, index), " ", line.label)),
    ),
    foldable({ id: "points" }, element("summary", {}, "The points as a table"), () =>
      drawPoints(lines),
    ),
  ];
}

function drawPoints(lines) {
  const rows = lines.flatMap((line) =>
    line.points.map(([n, tokens, share]) =>
      tableRow(
        line.label,
        [samplesOf(n), formatTokens(tokens), percent(share[0]), shareRange(share)].map((text) =>
          cell(text),
        ),
      ),
    ),
  );
  const headings = ["Method", "n", "Tokens", "Accuracy", "Interval"].map((text) => heading(text));
  return element("div", { class: "scrolls" }, table(headings, rows));
}

function drawFigures({ runs, lines }, chosen, choose) {
  const twoLines = (first, second) => cell(first, second && span("under quiet", second));
  const accuracy = (share) => twoLines(percent(share?.[0]), share && shareRange(share));
  const gain = (share) =>
    twoLines(
      share ? element("b", {}, points(share[0])) : "–",
      share && `${points(share[1])} to ${points(share[2])}`,
    );
  const vote = ({ majority }) =>
    twoLines(
      percent(majority?.accuracy?.[0]),
      majority && `${formatTokens(majority.tokens)} tokens`,
    );
  const problems = (run) =>
    twoLines(formatCount(run.problems), run.bad_rows > 0 && counted(run.bad_rows, "bad row"));
  const some = (has) => runs.some((run) => has(run) != null);
  const hasGain = some((run) => run.majority?.gain);
  const columns = [
    ["Problems", problems],
    some((run) => run.accuracy) && ["Accuracy", (run) => accuracy(run.accuracy)],
    ["Tokens", (run) => cell(formatTokens(run.tokens))],
    ["Finished", (run) => cell(percent(run.finished))],
    some((run) => run.agreement) && ["Agreement", (run) => cell(percent(run.agreement))],
    hasGain && ["Majority", vote],
    hasGain && ["Paired gain", (run) => gain(run.majority?.gain)],
    !hasGain &&
      some((run) => run.majority) && [
        "Tokens of majority vote",
        (run) => cell(formatTokens(run.majority?.tokens)),
      ],
  ].filter(Boolean);
  const rows = runs.map((run, index) => {
    const isChosen = chosen === String(index);
    const line = lines.findIndex((one) => one.searches.includes(index));
    const { method, n } = run.settings;
    const name =
      runs.length > 1 ? linkButton(run.name, () => choose(isChosen ? "" : index)) : run.name;
    return tableRow(
      [
        name,
        span(
          "under quiet",
          line >= 0 && [swatch(lines[line], line), " "],
          method && `${method}, n=${n}`,
        ),
      ],
      columns.map(([, draw]) => draw(run)),
      { "aria-current": isChosen && "true" },
    );
  });
  return table([heading("Search"), columns.map(([title]) => heading(title))], rows);
}
