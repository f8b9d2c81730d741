"""One scored trace as a fragment of HTML, for notebooks.

It has no script and no style sheet, which notebooks strip, and inherits the text colour, so it
suits light and dark themes. Formulas stay as written: a notebook's own typesetter would obey
commands such as `\\href`, so it is told to keep out.
"""

from collections.abc import Sequence
from dataclasses import asdict
from html import escape
from itertools import zip_longest
from typing import Any

from misstep.app.report.pieces import Piece, TextLayout, as_name, as_text, cut_into_pieces
from misstep.app.report.scored import (
    Entry,
    context_entries,
    numbered_entries,
    received_by_step,
    tool_entries,
    written_by_step,
)
from misstep.core import (
    UNFINISHED,
    ScoredStep,
    ScoredTrace,
    Status,
    Trace,
    is_undecided,
    why_failed,
)
from misstep.data.stored import messages_to_json, setting_to_json, turn_to_json

_LOOKS = {
    Status.FAULT: ("#e5484d", "✕ fault"),
    Status.CORRECTED: ("#8e6be0", "↺ corrected"),
    Status.DEPENDENT: ("#d08a10", "↳ dependent"),
    Status.OK: ("#30a46c", "✓ no fault found"),
    Status.ABSTAINED: ("#8b9098", "· not scored"),
}
_NO_VERDICT = ("#d08a10", "! no verdict")
_ENTRY_NAMES = {
    "result": "result of ",
    "failed": "⚠ failed: ",
    "missing": "⚠ no result: ",
    "stray": "⚠ result with no call",
}
_MAX_STEPS = 1_000
_MAX_PARTS = 200
_PARTS_IN_LINE = 3
_MAX_OPEN_TURN_LENGTH = 600
_NO_TYPESETTING = "tex2jax_ignore mathjax_ignore"
_PROSE = "white-space:pre-wrap;overflow-wrap:anywhere;text-align:left"
_CODE = f"{_PROSE};font-family:monospace"
_MARK = '<mark style="background:#e5484d40;color:inherit;border-bottom:2px solid #e5484d">'


def trace_html(scored: ScoredTrace) -> str:
    """The steps with their verdicts, and each fault marked with what was expected."""
    score = "none" if scored.score is None else f"{scored.score:.2f}"
    left_out = len(scored.steps) - _MAX_STEPS
    shown = list(zip(scored.steps[:_MAX_STEPS], scored.trace.steps, strict=False))
    fields = [
        {"text": step.text, "evidence": list(map(asdict, verdict.evidence)), **turn_to_json(step)}
        for verdict, step in shown
    ]
    written = written_by_step(fields, is_agent_run=scored.trace.is_agent_run, has_formulas=False)
    received = received_by_step(fields)
    parts = [
        f'<div class="{_NO_TYPESETTING}" style="max-width:60em;line-height:1.45">',
        f"<div><b>{_escape(_headline(scored))}</b> ",
        f'<span style="opacity:.7">score {score} · coverage {scored.coverage:.0%}</span></div>',
        f'<div style="{_PROSE};opacity:.7;margin:4px 0 8px">{_text(scored.trace.problem)}</div>',
        _given(scored.trace),
        *(
            _step(index + 1, verdict, step.speaker, written[index]) + _entries(received[index])
            for index, (verdict, step) in enumerate(shown)
        ),
        f"<i>{left_out:,} more steps are not shown</i>" if left_out > 0 else "",
        "</div>",
    ]
    return "".join(parts)


def _headline(scored: ScoredTrace) -> str:
    index, note = scored.first_uncorrected_error, ""
    if index is None and any(step.abstention in UNFINISHED for step in scored.steps):
        return "too long to score"
    if (index is None or is_undecided(scored.steps[index])) and (failed := scored.failed_steps):
        return f"no verdict on step {failed[0] + 1}: {as_text(why_failed(scored.steps[failed[0]]))}"
    if index is None:
        index, note = scored.first_error, " (corrected)"
    if index is None:
        return "no fault found" if scored.coverage else "no step scored"
    return f"step {index + 1}{note}: {as_text(scored.steps[index].reason)}"


def _step(number: int, step: ScoredStep, speaker: str, text: Sequence[Piece]) -> str:
    colour, status = _NO_VERDICT if step.failure and is_undecided(step) else _LOOKS[step.status]
    notes = [f"step {number}", status]
    if step.score is not None:
        notes.append(f"score {step.score:.2f}")
    if step.reason not in status:
        notes.append(as_text(step.reason))
    if step.failure not in ("", step.reason):
        notes.append(as_text(step.failure))
    if step.depends_on:
        notes.append("depends on " + ", ".join(f"step {cause + 1}" for cause in step.depends_on))
    if step.corrected_in is not None:
        notes.append(f"corrected in step {step.corrected_in + 1}")
    parts = [
        f"{as_name(name)} {'–' if score is None else format(score, '.2f')}"
        for name, score in list(step.parts.items())[:_MAX_PARTS]
    ]
    if len(parts) <= _PARTS_IN_LINE:
        notes, parts = notes + parts, []
    tint = "transparent" if step.status in (Status.OK, Status.ABSTAINED) else f"{colour}1a"
    who = f"<div><b>{_escape(as_name(speaker))}</b></div>" if speaker else ""
    folds = [
        _folded(f"{len(step.parts)} parts", _escape("\n".join(parts))),
        _folded("Critique", _text(step.critique)),
        _folded("Suggested fix", _text(step.suggestion)),
    ]
    return (
        f'<div style="border-left:3px solid {colour};background:{tint};margin:3px 0;'
        f'padding:3px 10px">{who}<div style="{_PROSE}">{_pieces(text)}</div>'
        f'<div style="font-size:85%;opacity:.75">{_escape(" · ".join(notes))}</div>'
        f"{''.join(folds)}</div>"
    )


def _given(trace: Trace) -> str:
    groups = {
        "Context": context_entries(messages_to_json(trace.context)),
        "Offered tools": tool_entries(setting_to_json(trace).get("tools", ())),
        "Passages": numbered_entries("passage", trace.passages, "passages"),
    }
    return "".join(_folded(title, _entries(entries)) for title, entries in groups.items())


def _entries(entries: Sequence[Entry]) -> str:
    """The HTML of what the policy did not write, indented behind a dashed line."""
    if not entries:
        return ""
    frame = "margin:0 0 3px 24px;padding-left:8px;border-left:2px dashed #8b9098;opacity:.85"
    return f'<div style="{frame}">{"".join(map(_entry, entries))}</div>'


def _entry(entry: Entry) -> str:
    kind = entry["kind"]
    if kind == "gap":
        return f"<i>{entry['count']:,} more are not shown</i>"
    title, text = _ENTRY_NAMES.get(kind, "") + entry["title"], _pieces(entry["text"])
    if (kind == "turn" and len(text) <= _MAX_OPEN_TURN_LENGTH) or not text:
        return f'<div style="{_PROSE};font-size:85%"><b>{_escape(title)}</b> {text}</div>'
    return _folded(title, text, _PROSE if kind in ("turn", "passage") else _CODE)


def _folded(title: str, html: str, style: str = _PROSE) -> str:
    if not html:
        return ""
    return (
        f'<details style="font-size:85%"><summary style="cursor:pointer">{_escape(title)}</summary>'
        f'<div style="{style};max-height:30em;overflow:auto">{html}</div></details>'
    )


def _text(text: str) -> str:
    return _pieces(cut_into_pieces(text, layout=TextLayout(has_formulas=False)))


def _pieces(pieces: Sequence[Piece]) -> str:
    return "".join(_escape(each) if isinstance(each, str) else _piece(each) for each in pieces)


def _piece(piece: dict[str, Any]) -> str:
    if piece["kind"] == "gap":
        return f"<i> … {piece['count']:,} characters not shown; the trace has them … </i>"
    if "runs" in piece:
        return f"{_MARK}{_escape(''.join(piece['runs']))}</mark>{_fixes(piece)}"
    inner, noted = piece["pieces"], [piece]
    if piece["kind"] == "call":  # notes among its arguments would pass for part of it
        noted = [each for each in (*inner, piece) if isinstance(each, dict)]
        inner = [e if isinstance(e, str) else e | {"fixes": (), "rules": ()} for e in inner]
    html = f"{_MARK}{_pieces(inner)}</mark>" if piece.get("marked") else _pieces(inner)
    return f'<span style="{_CODE};background:#8b909822">{html}</span>{"".join(map(_fixes, noted))}'


def _fixes(piece: dict[str, Any]) -> str:
    notes = (
        ": ".join(filter(None, (rule and f"rule {rule}", fix and f"expected {fix}")))
        for fix, rule in zip_longest(piece.get("fixes", ()), piece.get("rules", ()))
    )
    return "".join(f" <b>[{_escape(note)}]</b>" for note in notes)


def _escape(text: str) -> str:
    # Half of a surrogate pair would make the notebook impossible to save as UTF-8.
    return escape(text.encode(errors="replace").decode())
