import doctest
import inspect
import re
import runpy
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import misstep
from misstep.app.api import scoring

STEPS = ["There are 14 boxes.", "14 × 6 = 86"]


def test_public_names_and_signature_are_pinned():
    public = """
        Abstention AgreementResult AnnotationExport AuditResult CalibrationResult
        ComparedMetrics Cost CreditResult EvaluationResult Evidence FileMetrics
        FilterResult FlywheelResult LabelResult Meaning MisstepError PairsResult
        ProbeResult RLResult ReportResult Result RoundMetrics RubricResult ScoredStep
        ScoredTrace Scorer ScorerInfo Scores SelectResult SolveResult Step StepMetrics
        Trace TrainResult Verdict WatchResult __version__ agreement ascore assign_credit
        audit calibrate evaluate export_annotations filter_scored flywheel label
        load_scorer pairs read report rl rubric score score_many select solve to_frame
        train watch write
    """
    assert sorted(misstep.__all__) == public.split()
    assert list(inspect.signature(misstep.score).parameters) == [
        *("problem", "steps_or_text", "answer", "scorer", "aggregate", "weights", "threshold"),
        *("split", "min_step_chars", "id", "run_code", "tools", "rules", "passages", "gold"),
    ]
    assert inspect.signature(misstep.ascore) == inspect.signature(misstep.score)


@pytest.mark.parametrize("given", [STEPS, tuple(STEPS), "\n\n".join(STEPS)])
def test_steps_or_text(given):
    result = misstep.score("How many?", given)
    assert isinstance(result, misstep.ScoredTrace)
    assert [step.text for step in result.steps] == STEPS
    assert (result.first_error, result.score, result.coverage) == (1, 0.0, 0.5)


def test_display():
    result = misstep.score("How many?", ["<b>\x1b[2J", STEPS[1]])
    assert "step 2: 14 × 6 is 84, not 86" in str(result)
    assert "\x1b" not in str(result)
    assert "first_error=1" in repr(result)
    assert "&lt;b&gt;" in result._repr_html_()


def test_docstring_example():
    assert doctest.testmod(scoring) == (0, 1)


def test_from_threads():
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: misstep.score("p", [f"{n} + 2 = 5"]), range(1, 5))
    assert [result.score for result in results] == [0, 0, 1, 0]


@pytest.mark.parametrize(
    ("problem", "steps", "message"),
    [(None, ["a"], "problem must be text"), ("p", None, "list of texts"), ("p", [3], "step 1")],
)
def test_wrong_types(problem, steps, message):
    with pytest.raises(misstep.MisstepError, match=message):
        misstep.score(problem, steps)


def test_a_plain_script_runs_once(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, misstep\n"
        "print(sorted({'sympy', 'torch', 'pydantic', 'numpy'} & set(sys.modules)))\n"
        "print(misstep.score('p', '2 + 2 = 5').first_error)\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("[]\n0\n", "")


def test_the_examples_in_the_manual_run(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[2] / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    manual = (Path(__file__).parents[2] / "docs/reference/python.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    assert examples
    script = tmp_path / "examples.py"
    script.write_text("\n".join(examples), encoding="utf-8")
    runpy.run_path(str(script))


def test_a_notebook_does_not_show_a_trace_that_is_too_long_as_a_pass():
    result = misstep.score("", ["2 + 2 = 4", "1 + " * 100_000 + "1 = 3"])
    assert "<b>too long to score</b>" in result._repr_html_()
