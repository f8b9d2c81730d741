// A search tree, and under it the selected step and its trace.

const ROW_HEIGHT = 27;
const GUTTER = 22;
const MOST_NODES_TYPESET = 400;
const CHIP_CHARACTERS = 60;
const LAST_STEPS_SHOWN = 12;
const LONGEST_ABSTENTION = 20;
const STATES = {
  extended: "extended",
  finished: "finished",
  pruned: "pruned",
  open: "left open",
  cut_off: "cut off",
};

function drawTree(tree) {
  const { columns, rows, inOrder } = layOut(tree);
  const room = byId("list").clientWidth - 86;
  const pitch = Math.floor(Math.min(Math.max(room / columns.length, 168), 300));
  const size = { width: pitch * columns.length + 8, height: ROW_HEIGHT * rows + 4 };
  const typesets = tree.nodes.length <= MOST_NODES_TYPESET;
  const detail = element("div", { class: "detail" });
  const end = tree.nodes[tree.chosen] ?? columns[0][0];
  let selected = null;

  function select(node) {
    selected?.chip.setAttribute("aria-selected", "false");
    selected?.chip.setAttribute("tabindex", "-1");
    selected = node;
    node.chip.setAttribute("aria-selected", "true");
    node.chip.setAttribute("tabindex", "0");
    detail.replaceChildren(drawSelected(node), ...drawPath(node.isChosen ? end : node));
  }

  function onkeydown(event) {
    const column = columns[selected.depth];
    const targets = {
      ArrowLeft: selected.above,
      ArrowRight: selected.children[0],
      ArrowUp: column[selected.place - 1],
      ArrowDown: column[selected.place + 1],
      Home: columns[0][0],
      End: end,
    };
    if (!(event.key in targets) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    const target = targets[event.key];
    if (!target?.chip) return;
    select(target);
    target.chip.focus({ preventScroll: true });
    target.chip.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  for (const node of tree.nodes) {
    node.chip = drawChip(node, typesets);
    node.chip.onclick = () => select(node);
  }
  const canvas = element(
    "div",
    { class: "canvas", role: "tree", "aria-label": "Search tree", onkeydown },
    drawEdges(tree.nodes, pitch, size),
    inOrder.map((node) => node.chip),
  );
  Object.assign(canvas.style, { width: `${size.width}px`, height: `${size.height}px` });
  const ruler = columns.map((_, depth) => element("span", {}, `step ${depth + 1}`));
  select(end);
  return [
    element(
      "div",
      { class: "tree", "--pitch": `${pitch}px`, "--gutter": `${GUTTER}px` },
      element("div", { class: "ruler", "aria-hidden": "true" }, ruler),
      canvas,
    ),
    tree.leftOut > 0 &&
      span("gap", `${counted(tree.leftOut, "later node")} not shown; see the full file`),
    detail,
  ];
}

function drawChip(node, typesets) {
  const status = node.status ?? "abstained";
  const text = plainText(node.text).slice(0, 200);
  const facts = [
    `step ${node.depth + 1}`,
    STATUSES[status].name,
    node.score != null && `score ${formatScore(node.score)}`,
    STATES[node.state],
    node.isChosen && "chosen",
  ];
  const marks = [status, node.state, node.isChosen && "chosen", node.isDropped && "dropped"];
  const shown = (pieces) =>
    typesets
      ? drawPieces(opening(pieces, CHIP_CHARACTERS))
      : plainText(pieces).slice(0, CHIP_CHARACTERS);
  const label = `${facts.filter(Boolean).join(", ")}: ${text}`;
  return element(
    "div",
    {
      class: `node ${marks.filter(Boolean).join(" ")}`,
      role: "treeitem",
      tabindex: "-1",
      title: label,
      "aria-label": label,
      "aria-level": node.depth + 1,
      "aria-selected": "false",
      "--depth": node.depth,
      "--top": `${node.row * ROW_HEIGHT + 3}px`,
    },
    node.status && sign(status),
    node.score != null && span("node-score", formatScore(node.score)),
    span("node-text", shown(node.text)),
    node.samples > 1 && span("quiet", `×${formatCount(node.samples)}`),
    node.state === "cut_off" && span("quiet", "cut off"),
    node.state === "finished" && span("node-answer", node.answer ? shown(node.answer) : "end"),
  );
}

/** One path for each kind of edge, since thousands of elements would be slow. */
function drawEdges(nodes, pitch, size) {
  const middle = (node) => node.row * ROW_HEIGHT + 14;
  const paths = { dropped: [], kept: [], chosen: [] };
  for (const node of nodes) {
    const left = node.depth * pitch;
    const kind = node.isChosen ? "chosen" : node.isDropped ? "dropped" : "kept";
    paths[kind].push(`M${left + GUTTER / 2} ${middle(node)}H${left + GUTTER}`);
    if (node.children.length) paths[kind].push(`M${left + pitch} ${middle(node)}h${GUTTER / 2}`);
  }
  // The trunk beside a node's children is solid as far as the last that was kept.
  for (const above of new Set(nodes.map((node) => node.above))) {
    const x = (above.depth + 1) * pitch + GUTTER / 2;
    const lastKept = above.children.findLast((child) => !child.isDropped) ?? above;
    paths.kept.push(`M${x} ${middle(above)}V${middle(lastKept)}`);
    paths.dropped.push(`M${x} ${middle(lastKept)}V${middle(above.children.at(-1))}`);
  }
  return shape(
    "svg",
    { ...size, "aria-hidden": "true" },
    Object.entries(paths).map(([kind, d]) => shape("path", { class: kind, d: d.join("") })),
  );
}

function drawSelected(node) {
  const facts = [
    STATES[node.state],
    node.children.length > 1 && `branches ${formatCount(node.children.length)} ways`,
    node.samples > 1 && `written ${counted(node.samples, "time")}`,
    node.visits != null && counted(node.visits, "visit"),
  ].filter(Boolean);
  const answer = node.answer && [" · answer ", element("b", {}, drawPieces(node.answer))];
  return element(
    "ol",
    { class: "steps selected", "aria-label": "The selected step" },
    drawNode(node, span("links", facts.join(" · "), answer)),
  );
}

function drawPath(end) {
  const path = pathTo(end);
  const list = element("ol", { class: "steps path" });
  const drawFrom = (start) => list.replaceChildren(...path.slice(start).map((n) => drawNode(n)));
  drawFrom(-LAST_STEPS_SHOWN);
  const all = linkButton(`Show all ${counted(path.length, "step")}`, () => {
    drawFrom(0);
    all.remove();
    list.firstElementChild.focus();
  });
  const title = end.isChosen ? "The chosen trace" : "The trace up to the selected step";
  const isCut = path.length > LAST_STEPS_SHOWN;
  return [element("p", { class: "detail-head" }, title, isCut && all), list];
}

function drawNode(node, facts) {
  const status = node.status ?? "abstained";
  // A short reason for abstaining, such as "nothing to check", fits beside the sign.
  const abstention = node.reason?.length <= LONGEST_ABSTENTION ? node.reason : null;
  return drawStep({ ...node, status, abstention }, node.depth, [
    facts,
    node.feedback && span("feedback", span("quiet", "The policy was told: "), node.feedback),
  ]);
}
