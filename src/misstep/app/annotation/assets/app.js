// Talks to the server. The page moves on only when the server has confirmed a choice.

const NAME_KEY = "misstep-annotator";
const DRAFT_KEY = "misstep-note";
const NO_ANSWER = "The server did not answer, so that may not be saved. Try again when it is back.";

// Keys are ignored while a request is under way, so one that hangs must end.
const PATIENCE_MS = 10_000;

let view = null;
let isBusy = false;

async function post(path, body) {
  // A choice made before the next step has appeared cannot be about that step.
  if (isBusy) return;
  isBusy = true;
  document.body.setAttribute("aria-busy", true);
  const draftSent = view && draftKey(view);
  let reply;
  try {
    const headers = { "Content-Type": "application/json" };
    const request = { method: "POST", headers, body: JSON.stringify(body) };
    const response = await fetch(path, { ...request, signal: AbortSignal.timeout(PATIENCE_MS) });
    reply = await response.json();
  } catch {
    reply = { error: NO_ANSWER };
  }
  byId("problem").textContent = reply.error ?? "";
  if (reply.view) {
    if (!reply.error && isRating(body.action)) sessionStorage.removeItem(draftSent);
    if (reply.note) sessionStorage.setItem(draftKey(reply.view), reply.note);
    byId("note").value = sessionStorage.getItem(draftKey(reply.view)) ?? "";
    show(reply.view);
  }
  isBusy = false;
  document.body.setAttribute("aria-busy", false);
}

/** An unsent note belongs to one person's step: it outlives a reload, and goes to no other step. */
const draftKey = ({ annotator, queue, task }) =>
  JSON.stringify([DRAFT_KEY, annotator, queue, task?.number, task?.ratings.length]);
const saveDraft = () => sessionStorage.setItem(draftKey(view), byId("note").value);
const isRating = (action) => LABEL_CHOICES.some((choice) => choice.action === action);

const look = (annotator) => post("/api/view", { annotator });

function act(action) {
  const { annotator, token } = view;
  if (action === null) return look(annotator);
  return post("/api/act", { annotator, token, action, note: byId("note").value.toWellFormed() });
}

/** The server answers faster than a finger lifts, so a double click would judge two steps. */
const onSingleClick = (action) => (event) => {
  if (event.detail <= 1) act(action);
  event.currentTarget.blur();
};

function show(next) {
  view = next;
  sessionStorage.setItem(NAME_KEY, view.annotator);
  localStorage.setItem(NAME_KEY, view.annotator);
  showFrame(true);
  byId("leave").textContent = view.annotator;
  byId("progress").textContent = progressOf(view);
  byId("question").textContent = questionOf(view);
  byId("question").className = view.task?.known ? (view.task.isRight ? "ok" : "fault") : "";
  byId("saved").textContent = savedOf(view);
  byId("queues").replaceChildren(...(view.queues.length > 1 ? view.queues.map(drawQueue) : []));
  byId("choices").replaceChildren(
    ...choicesOf(view).map((choice) => drawChoice(choice, onSingleClick(choice.action))),
  );
  const isAsked = Boolean(view.task) && !view.task.known;
  byId("note").disabled = byId("skip").disabled = byId("digits").hidden = !isAsked;
  byId("undo").disabled = !view.canUndo;
  const list = byId("list");
  list.replaceChildren(
    view.task
      ? drawTask(view.task)
      : element("p", { class: "panel empty" }, NOTHING_LEFT[view.queue]),
  );
  list.querySelectorAll(".call").forEach((call) => call.closest(".current") && call.setOpen(true));
  // The results that have just come back are what the next step rests on.
  const latest = list.querySelector("article > .steps > .step:last-child");
  const before = view.task?.sides ? latest : latest?.previousElementSibling;
  before?.querySelectorAll("details.entry").forEach((entry) => entry.setOpen(true));
  requestAnimationFrame(scrollToQuestion);
}

/** As little as shows the whole of it, but never past its first line. */
function scrollToQuestion() {
  const target =
    document.querySelector(".current, .differs") ?? document.querySelector(".step:last-child");
  scrollTo(0, 0);
  // A new problem is read from its top.
  if (!target || !view?.task || view.task.steps.length + Boolean(view.task.sides) < 2) return;
  const { top, bottom } = target.getBoundingClientRect();
  const posed = document.querySelector(".posed");
  const covered = getComputedStyle(posed).position === "sticky" ? posed.offsetHeight : 0;
  const room = innerHeight - byId("dock").offsetHeight;
  scrollTo(0, Math.min(bottom - room + 16, top - covered - 12));
}

const drawQueue = (queue) =>
  element(
    "button",
    { type: "button", "aria-current": queue === view.queue, onclick: onSingleClick(queue) },
    QUEUE_NAMES[queue],
    queue === "disputes" && ` (${formatCount(view.disputes)})`,
  );

function showFrame(isNamed) {
  byId("welcome").hidden = isNamed;
  for (const id of ["controls", "leave", "queues", "progress", "list"]) byId(id).hidden = !isNamed;
  document.body.dataset.mode = view?.mode ?? "label";
}

function askName() {
  view = null;
  sessionStorage.removeItem(NAME_KEY);
  showFrame(false);
  byId("name").value = localStorage.getItem(NAME_KEY) ?? "";
  byId("name").select();
  byId("name").focus();
}

function onKey(event) {
  const key = event.key.toLowerCase();
  if (!view || event.isComposing) return;
  if (event.target === byId("note")) {
    if (key === "enter" || key === "escape") byId("note").blur();
    return;
  }
  // Ctrl with + or - zooms, and Enter on a control belongs to it.
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "enter" && event.target.closest("button, summary")) return;
  const choice = choicesOf(view).find(({ keys }) => keys.includes(key));
  const extra = byId({ u: "undo", backspace: "undo", s: "skip", n: "note" }[key] ?? "");
  if (!choice && !extra) return;
  event.preventDefault();
  if (event.repeat) return;
  if (choice) act(choice.action);
  else if (extra === byId("note")) extra.focus();
  else extra.click();
}

document.addEventListener("keydown", onKey);
// Typesetting changes the heights.
new MutationObserver(scrollToQuestion).observe(byId("list"), { attributeFilter: ["aria-busy"] });
byId("undo").addEventListener("click", onSingleClick("undo"));
byId("skip").addEventListener("click", onSingleClick("skip"));
byId("note").addEventListener("input", saveDraft);
byId("leave").addEventListener("click", askName);
byId("typeset").addEventListener("change", () => view && show(view));
byId("welcome").addEventListener("submit", (event) => {
  event.preventDefault();
  byId("name").blur();
  look(byId("name").value);
});

const remembered = sessionStorage.getItem(NAME_KEY);
if (remembered) look(remembered).then(() => view || askName());
else askName();
