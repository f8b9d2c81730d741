// What the page says and offers in each state. A choice has an action, its keys and its words.

// On many keyboards + needs Shift, which turns - into _ if it is still down.
const LABEL_CHOICES = [
  { action: "+", keys: ["+", "1"], title: "Correct", hint: "and useful", tone: "ok" },
  { action: "=", keys: ["=", "2"], title: "Neutral", hint: "adds nothing", tone: "abstained" },
  { action: "-", keys: ["-", "3", "_"], title: "Error", hint: "does not follow", tone: "fault" },
];
const PAIR_CHOICES = [
  { action: "+", keys: ["a", "1", "arrowleft"], title: "A is better", tone: "ok" },
  { action: "=", keys: ["=", "2"], title: "Neither", tone: "abstained" },
  { action: "-", keys: ["b", "3", "arrowright"], title: "B is better", tone: "ok" },
];
const QUEUE_NAMES = { work: "Label", practice: "Practice", disputes: "Disagreements" };
const NOTHING_LEFT = {
  work: "Nothing is left for you to label. If someone leaves theirs unfinished, it comes back here.",
  practice: "There is nothing left to practise on.",
  disputes: "No disagreement is waiting.",
};

const nounOf = (view) => (view.mode === "label" ? "trace" : "pair");
const isRoundOver = ({ round }) => !round.hasMore || round.results.length === round.size;
const onEnter = (action, title) => ({ action, keys: ["enter"], title, tone: "ok" });

function choicesOf(view) {
  const start = onEnter("work", "Start labelling");
  if (!view.task) return view.queue === "practice" ? [start] : [onEnter(null, "Look again")];
  if (!view.task.known) return view.task.sides ? PAIR_CHOICES : LABEL_CHOICES;
  if (!isRoundOver(view)) return [onEnter("next", "Next")];
  const again = { action: "next", keys: ["p"], title: "Another round", tone: "abstained" };
  return view.round.hasMore ? [start, again] : [start];
}

function questionOf(view) {
  const { task } = view;
  if (!task) return "";
  if (task.known) return feedbackOn(view);
  if (view.mode === "trace") return "Which solution reasons better?";
  if (view.mode === "step") return `Which is the better step ${task.steps.length + 1}?`;
  const before = task.steps.length > 1 ? "what came before it" : "the problem";
  return `Does step ${task.steps.length} follow from ${before}?`;
}

function feedbackOn(view) {
  const { task, round } = view;
  const errors = task.known.flatMap((rating, index) => (rating === -1 ? [index] : []));
  const known = task.sides
    ? `${task.known[0] === 1 ? "A" : "B"} is known to be better.`
    : errors.length
      ? `Known ${errorsAt(errors)}.`
      : "There is no known error.";
  const score = `${round.results.filter(Boolean).length} of ${round.results.length}`;
  const end = isRoundOver(view) ? ` This round: ${score} right.` : "";
  return `${task.isRight ? "✓ Right." : "✕ Not quite."} ${known}${end}`;
}

function errorsAt(errors) {
  const plural = errors.length > 1 ? "s" : "";
  return `error${plural} at step${plural} ${errors.map((index) => index + 1).join(", ")}`;
}

function progressOf(view) {
  const { task, round } = view;
  if (round) {
    return task ? `${round.results.length + !task.known} of ${round.size} in this round` : "";
  }
  return `${counted(view.done, nounOf(view))} done`;
}

/** Said on a new item, since the last one left the screen at once. */
function savedOf(view) {
  const { previous, task } = view;
  if (!previous || (task?.ratings.length && view.queue === "work")) return "";
  const last = `the last ${nounOf(view)}`;
  if (previous.skipped) return `Skipped ${last}.`;
  if (view.mode !== "label") return `Saved ${last}.`;
  const found = previous.errors.length ? errorsAt(previous.errors) : "no error";
  return `Saved ${last}: ${found}${previous.restNeutral ? "; the rest are neutral" : ""}.`;
}

const keyName = (key) => ({ enter: "Enter", "-": "−" })[key] ?? key.toUpperCase();

const drawChoice = ({ keys, title, hint, tone }, onclick) =>
  element(
    "button",
    { type: "button", class: `choice ${tone}`, onclick },
    element("kbd", {}, keyName(keys[0])),
    element("b", {}, title),
    hint && span("hint", hint),
  );
