// Draws what is to be judged: the problem, the steps so far, and the step or the pair in question.

const RATINGS = {
  1: { sign: "+", name: "correct", tone: "ok" },
  0: { sign: "=", name: "neutral", tone: "abstained" },
  "-1": { sign: "−", name: "error", tone: "fault" },
};
const PREFERENCES = {
  1: { sign: "A", name: "is better", tone: "ok" },
  0: { sign: "=", name: "neither", tone: "abstained" },
  "-1": { sign: "B", name: "is better", tone: "ok" },
};

const drawRating = ({ sign, name, tone }) =>
  span(`rating ${tone}`, span(`sign ${tone}`, sign), " ", name);

const drawOpinion = (who, rating, note) =>
  element("p", { class: "opinion" }, span("quiet", who), rating, note && element("q", {}, note));

/** Annotators go by number, so that an adjudicator weighs the reasons and not the people. */
const drawVotes = (votes, index, kinds) =>
  votes?.map(({ ratings, notes }, number) =>
    drawOpinion(
      `Annotator ${number + 1}`,
      index < ratings.length
        ? drawRating(kinds[ratings[index]])
        : span("quiet", `stopped at step ${ratings.length}`),
      notes[index],
    ),
  );

function drawStep(step, index, { classes = "", rating, below } = {}) {
  return element(
    "li",
    { class: `step ${rating?.tone ?? "abstained"} ${classes}` },
    span("number", index + 1),
    element(
      "div",
      { class: "content" },
      step.speaker && span("speaker", step.speaker),
      element("div", { class: "prose" }, drawPieces(step.text)),
      below,
    ),
    element("div", { class: "verdict" }, rating && drawRating(rating)),
    drawReceived(step),
  );
}

function drawLabelledStep(task, step, index) {
  const [own, known, note] = [task.ratings[index], task.known?.[index], task.notes[index]];
  const isCurrent = !task.known && index === task.ratings.length;
  const differs = known != null && (own === -1) !== (known === -1) && (own != null || known === -1);
  return drawStep(step, index, {
    classes: isCurrent ? "current" : differs ? "differs" : "",
    rating: RATINGS[own],
    below: [
      note ? drawOpinion("Your note", null, note) : null,
      differs && drawOpinion("Known label", drawRating(RATINGS[known])),
      isCurrent && drawVotes(task.votes, index, RATINGS),
    ],
  });
}

function drawSides(task) {
  const drawSide = (steps, place) =>
    element(
      "section",
      { class: `side ${task.known?.[0] === [1, -1][place] ? "better" : ""}` },
      element("h2", {}, "AB"[place]),
      element(
        "ol",
        { class: "steps" },
        steps.map((step, index) => drawStep(step, task.steps.length + index)),
      ),
    );
  return element(
    "div",
    { class: "current" },
    drawVotes(task.votes, 0, PREFERENCES),
    element("div", { class: "sides" }, task.sides.map(drawSide)),
  );
}

/** The parts on the screen by what they show. Kept, they need no typesetting and stay unfolded. */
let drawnParts = new Map();

function drawTask(task) {
  const before = drawnParts;
  drawnParts = new Map();
  const part = (shows, draw) => {
    const key = JSON.stringify([task.number, byId("typeset").checked, shows]);
    drawnParts.set(key, before.get(key) ?? draw());
    return drawnParts.get(key);
  };
  const steps = task.steps.map((step, index) =>
    part([index, step, task.ratings[index], task.notes[index], task.known, task.votes], () =>
      task.sides ? drawStep(step, index) : drawLabelledStep(task, step, index),
    ),
  );
  return element(
    "article",
    {},
    part([task.context, task.tools, task.passages], () =>
      element(
        "section",
        { class: "panel setting" },
        drawGiven("Before", task.context, "turn", true),
        drawGiven("Tools", task.tools, "tool", true),
        drawGiven("Passages", task.passages, "passage"),
      ),
    ),
    part({ problem: task.problem }, () =>
      element(
        "section",
        { class: "panel posed" },
        labelled("Problem", element("div", { class: "prose" }, drawPieces(task.problem))),
      ),
    ),
    steps.length > 0 && element("ol", { class: "steps" }, steps),
    task.sides && drawSides(task),
  );
}
