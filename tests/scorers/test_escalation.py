"""The costly scorer is asked only where the cheap one is unsure."""

from pathlib import Path

import pytest

import misstep
from misstep import MisstepError
from misstep.core.budget import metering

CHEAP = "def cheap(problem, steps):\n    return [None if s == '?' else float(s) for s in steps]"


@pytest.fixture
def recipe(folder, language_server):
    def recipe(more=""):
        Path("cheap_one.py").write_text(CHEAP)
        Path("r.toml").write_text(
            'format_version = 1\n[scorer]\nkind = "escalate"\n'
            'cheap = {kind = "py", module = "cheap_one", name = "cheap"}\n'
            f'costly = {{kind = "judge", model = "m", url = "{language_server.url}"}}\n{more}'
        )
        return "r.toml"

    language_server.reply = lambda body: "Score: 0.25"
    return recipe


def test_a_judge_is_paid_only_for_unsure_steps(recipe, language_server):
    with metering() as meter:
        result = misstep.score("p", ["0.95", "0.6", "0.1", "?", "0.9"], scorer=recipe())
    assert [step.score for step in result.steps] == [0.95, 0.25, 0.1, 0.25, 0.9]
    assert result.steps[1].parts == {"cheap": 0.6, "costly": 0.25}
    assert (meter.spent.calls, meter.escalation["calls_saved"]) == (2, 3)


def test_a_sure_trace_costs_nothing(recipe, language_server):
    assert misstep.score("p", ["0.6"], scorer=recipe("unsure = [0.4, 0.5]")).score == 0.6
    assert not language_server.requests
    with pytest.raises(MisstepError, match=r"scorer\.unsure: must be \[LOW, HIGH\]"):
        misstep.score("p", ["0.6"], scorer=recipe("unsure = [0.8, 0.2]"))
