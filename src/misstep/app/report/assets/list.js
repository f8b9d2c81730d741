// The paged list of either report. The controls hold the state, and the address mirrors them, so
// a view can be bookmarked.

const PAGE_SIZE = 25;

let listed = { rows: [] };
let shownPage = 1;

const valuesOf = (names) => Object.fromEntries(names.map((name) => [name, byId(name).value]));
const pageCount = () => Math.max(Math.ceil(listed.rows.length / PAGE_SIZE), 1);
const shownTraces = () => [...byId("list").querySelectorAll(".trace")];
const lowestFirst = (keyOf) => (a, b) => (keyOf(a) ?? Infinity) - (keyOf(b) ?? Infinity) || 0;

function offer(name, anyLabel, options, isUseful = options.length > 0) {
  const nodes = [["", anyLabel], ...options].map(([value, label]) =>
    element("option", { value }, label),
  );
  byId(name).replaceChildren();
  for (const node of nodes) byId(name).append(node);
  byId(name).hidden = !isUseful;
}

/** `list` has the `rows` that pass the `filters`, out of `total`, and how to `draw` one. */
function showList(state, filters, list) {
  listed = list;
  const isFiltered = filters.some((name) => state[name]);
  const all = counted(list.total, "row");
  byId("count").textContent = isFiltered ? `${formatCount(list.rows.length)} of ${all}` : all;
  byId("clear").hidden = !isFiltered;
  for (const name of filters) byId(name).classList.toggle("active", state[name] !== "");
  drawPage(1);
  remember(state);
}

function remember(state) {
  const hash = new URLSearchParams(Object.entries(state).filter(([, value]) => value)).toString();
  try {
    if (hash !== location.hash.slice(1)) history.replaceState(null, "", `#${hash}`);
  } catch {
    // A sandboxed frame has no address to keep.
  }
}

function restore(names) {
  const saved = new URLSearchParams(location.hash.slice(1));
  for (const name of names) {
    byId(name).value = saved.get(name) ?? "";
    if (byId(name).selectedIndex === -1) byId(name).value = "";
  }
}

function drawPage(wanted) {
  const page = Math.min(Math.max(Math.floor(wanted) || 1, 1), pageCount());
  const shown = listed.rows.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE);
  const nodes = shown.map(listed.draw);
  const none = listed.total ? "No row matches these filters." : "There are no rows.";
  byId("list").replaceChildren(
    ...(nodes.length ? nodes : [element("p", { class: "empty" }, none)]),
  );
  // A few rows are all opened; among more, the first telling one shows what a row looks like.
  const telling = nodes.filter((_, index) => listed.isTelling(shown[index]));
  const opened = listed.rows.length <= listed.openAllUpTo ? nodes : telling.slice(0, 1);
  for (const node of opened) node.setOpen(true);
  byId("page").value = shownPage = page;
  byId("page").max = pageCount();
  byId("pages").textContent = formatCount(pageCount());
  byId("previous").disabled = page === 1;
  byId("next").disabled = page === pageCount();
  byId("pager").hidden = pageCount() === 1;
}

function turnPage(change) {
  drawPage(Number(byId("page").value) + change);
  byId("traces").scrollIntoView();
  shownTraces()[0]?.firstElementChild.focus({ preventScroll: true });
}

function redrawPage() {
  const wereOpen = shownTraces().map((node) => node.open);
  drawPage(shownPage);
  shownTraces().forEach((node, index) => node.setOpen(wereOpen[index]));
}

function handleKey(event) {
  const isTyping = event.target.matches("select, input:not([type=checkbox])");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") {
    event.preventDefault();
    byId("search").focus();
  } else if (event.key === "j" || event.key === "k") {
    const nodes = shownTraces();
    const current = nodes.indexOf(event.target.closest(".trace"));
    nodes[Math.max(current + (event.key === "j" ? 1 : -1), 0)]?.firstElementChild.focus();
  }
}

function toggleTheme() {
  const root = document.documentElement;
  const current =
    root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.dataset.theme = current === "dark" ? "light" : "dark";
}

function listenToList() {
  byId("expand").onclick = () => {
    const open = shownTraces().some((node) => !node.open);
    for (const node of shownTraces()) node.setOpen(open);
  };
  byId("typeset").onchange = redrawPage;
  byId("previous").onclick = () => turnPage(-1);
  byId("next").onclick = () => turnPage(1);
  byId("page").onchange = () => turnPage(0);
  byId("theme").onclick = toggleTheme;
  document.addEventListener("keydown", handleKey);
}
