"""A trainer does not go on learning from a judge that says nothing."""

import pytest

from misstep import MisstepError
from misstep.integrations.verl import compute_score


def test_training_stops_unless_the_judge_has_ever_given_a_verdict(language_server):
    def train(judge):
        scorer = f"judge:{judge},url={language_server.url},style=rating"
        for number in range(9):
            response = "\n\n".join(f"Count {number}, {step}." for step in range(8))
            compute_score("sums", response, "7", {"question": "Count."}, scorer=scorer)

    language_server.reply = lambda body: "Lorem ipsum."
    with pytest.raises(MisstepError, match="gave no verdict") as raised:
        train("broken")
    assert "Lorem ipsum" in raised.value.__notes__[0]
    language_server.reply = lambda body: "Score: 1" if "Count 0, 7" in str(body) else "Lorem."
    train("patchy")
