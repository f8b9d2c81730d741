// Where the nodes of a search tree go: a column for each step number, and few rows.
//
// Each node takes the highest row in which no edges cross. The chosen trace is placed first, so it
// runs straight along the top. Nothing recurses, since a tree can be deeper than the call stack.

/** Adds `children`, `depth`, `row`, `isChosen` and `isDropped` to each node. */
function layOut({ nodes, chosen }) {
  const root = { depth: -1, row: 0, children: [], isChosen: true, reach: 0 };
  for (const node of nodes) {
    node.above = nodes[node.parent] ?? root;
    node.above.children.push(node);
    Object.assign(node, { depth: node.above.depth + 1, children: [], reach: 0 });
  }
  for (let node = nodes[chosen]; node; node = node.above) node.isChosen = true;
  // Children have greater indices than their parents.
  for (const node of nodes.toReversed()) {
    node.above.reach = Math.max(node.above.reach, node.reach + 1);
    const leadsNowhere = node.children.length && node.children.every((child) => child.isDropped);
    node.isDropped = !node.isChosen && (node.state === "pruned" || Boolean(leadsNowhere));
  }
  for (const node of [root, ...nodes]) node.children.sort(chosenThenShortest);

  const columns = Array.from({ length: root.reach }, () => []);
  const nextRow = (depth) => (columns[depth].at(-1)?.row ?? -1) + 1;
  const inOrder = []; // a step, then all that follows from it
  const waiting = root.children.toReversed();
  while (waiting.length) {
    const node = waiting.pop();
    // A node with children keeps clear of the edges to the children of the one above it.
    const clear = node.children.length ? nextRow(node.depth + 1) : 0;
    node.row = Math.max(node.above.row, nextRow(node.depth), clear);
    node.place = columns[node.depth].push(node) - 1;
    inOrder.push(node);
    for (const child of node.children.toReversed()) waiting.push(child);
  }
  const rows = columns.reduce((most, _, depth) => Math.max(most, nextRow(depth)), 0);
  return { columns, rows, inOrder };
}

/** Short branches fit beside their parent, where after a long one they would leave a gap. */
const chosenThenShortest = (a, b) =>
  Boolean(b.isChosen) - Boolean(a.isChosen) ||
  a.reach - b.reach ||
  a.isDropped - b.isDropped ||
  (b.score ?? -Infinity) - (a.score ?? -Infinity) ||
  0;

function pathTo(node) {
  const path = [];
  for (; node.above; node = node.above) path.push(node);
  return path.reverse();
}
