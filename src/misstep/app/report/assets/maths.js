// Formulas appear as source and are typeset in short slices of time, so a long trace never blocks
// the page, and a formula that fails simply stays as it was written.

const SLICE_MS = 30;
// Random, so that a trace cannot forge a mark.
const MARK_CLASS = `marked-${crypto.getRandomValues(new Uint32Array(1))[0]}`;
const KATEX_OPTIONS = {
  strict: "ignore",
  maxExpand: 1000,
  maxSize: 10,
  trust(context) {
    if (context.command === "\\htmlClass" && context.class === MARK_CLASS) return true;
    // Returning false would drop the command's arguments from view.
    throw new Error("untrusted command");
  },
};

const waitingFormulas = [];

function typesetSoon(source, piece) {
  if (!byId("typeset").checked) return;
  if (waitingFormulas.push([source, piece]) === 1) queueMicrotask(typesetWaiting);
}

function typesetWaiting() {
  const deadline = performance.now() + SLICE_MS;
  let done = 0;
  while (done < waitingFormulas.length && performance.now() < deadline) {
    const [source, piece] = waitingFormulas[done++];
    if (source.isConnected) typeset(source, piece);
  }
  waitingFormulas.splice(0, done);
  if (waitingFormulas.length) setTimeout(typesetWaiting);
  byId("list").setAttribute("aria-busy", waitingFormulas.length > 0);
}

function typeset(source, { kind, runs }) {
  const withMarks = runs.map((run, index) =>
    index % 2 ? `\\htmlClass{${MARK_CLASS}}{${run}}` : run,
  );
  const marksAll = runs.length === 3 && !runs[0].trim() && !runs[2].trim();
  let formula = marksAll ? null : tryTypeset(withMarks.join(""), kind);
  if (!formula && runs.length > 1) {
    formula = tryTypeset(runs.join(""), kind);
    formula &&= element("mark", { class: "whole" }, formula);
  }
  if (!formula) return;
  for (const part of formula.querySelectorAll(`.${MARK_CLASS}`)) part.classList.add("marked");
  source.replaceWith(formula);
}

/** Models write TeX loosely. */
function asMeant(tex) {
  // `50%` is a percentage and not a comment, and a lone `$` is a price.
  const literals = tex.split("$").length === 2 ? ["%", "$"] : ["%"];
  return (
    tex
      .replace(/\\[^]|[%$]/g, (token) => (literals.includes(token) ? `\\${token}` : token))
      .replace(/\\(begin|end)\{eqnarray\*?\}/g, "\\$1{aligned}")
      // Equation numbers would count on through the whole page.
      .replace(/\\(begin|end)\{(align|gather|equation)\}/g, "\\$1{$2*}")
  );
}

function tryTypeset(tex, kind) {
  const formula = span("formula");
  try {
    katex.render(asMeant(tex), formula, { ...KATEX_OPTIONS, displayMode: kind === "display" });
    return formula;
  } catch {
    return null;
  }
}
