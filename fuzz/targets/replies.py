"""Every reader of a judge's reply. An input is `REPLY ¶ STEP ¶ STEP…`, and `§` is the seal."""

from misstep.core.language import Completion, Ending, Prompt
from misstep.core.trace import Message
from misstep.scorers.judge import styles
from misstep.scorers.judge.prompts import quote, quoted_in
from misstep.scorers.judge.questions import Reply
from misstep.scorers.judge.verdicts import opinion, read_word
from misstep.scorers.rubric import STYLES
from misstep.search import tournaments
from targets.material import literals, to_bytes, to_text, words
from targets.mutating import TextMutator

MAX_BYTES = 12_000
_SEAL = "BCDFGHJK"
_SEEDS = (
    "It holds.\nFix: none\nScore: 0.9 ¶ 14 × 6 = 84",
    "§ Score: 8/10\n§ Verdict: Negative ¶ Score: 8/10. Verdict: Negative",
    "<think>Hm.</think>Step 1: Fine.\nVerdict: Positive\nStep 2: \\boxed{incorrect} ¶ a ¶ b",
    '```json\n{"score": 0.5, "reason": "Half.", "fix": "Add."}\n``` ¶ a',
    "Check it.\n```python\nprint(1)\n```\nVerdict: Positive ¶ a",
    "Holds: yes\nRating: 7 ¶ a",
    "[[A]]\nPoints for 1: 7\nPoints for 2: 3.5\nSoundness: 9 ¶ a",
)


def check(data: bytes) -> int:
    """Returns how many verdicts were found."""
    said, *steps = (piece.strip(" ") for piece in to_text(data).split("¶", 3))
    question = Message("user", "\n".join(quote("step", step) for step in steps))
    prompt = Prompt(messages=(question,), max_tokens=1)
    assert len(quoted_in(prompt)) == len(steps), "a step closed its quotation"
    completion = Completion(text=said.replace("§", f"[{_SEAL}]"), ending=Ending.END, tokens=1)
    reply = Reply(completion, prompt, _SEAL)

    marked = styles._read(reply, steps=max(len(steps), 1))
    assert marked is None or len(marked.verdicts) == max(len(steps), 1)
    verdicts = [
        styles._rated(reply),
        styles.criticised(reply),
        *(marked.verdicts if marked else ()),
    ]
    shares = [verdict.score for verdict in verdicts if verdict]
    shares += [style.read(reply) for style in STYLES.values()]
    if (soundness := tournaments.read_soundness(reply)) is not None:
        shares.append(soundness / 10)
    for compared in filter(
        None, [tournaments.read_winner(reply), tournaments.read_points(reply, 2)]
    ):
        assert len(compared.points) == 2
        shares += [points / 10 for points in compared.points]
    assert all(share is None or 0 <= share <= 1 for share in shares)

    opinion(0.0, reply.said)
    program = styles._program(reply.said)  # found, and never run
    assert program is None or program[1] <= len(reply.said)
    word = read_word(reply)
    assert word is None or word[1][1].isascii(), "a word that is not in the lists counts as a fail"
    return sum(share is not None for share in shares)


def seeds() -> list[bytes]:
    return list(map(to_bytes, _SEEDS))


def borrowed_seeds() -> list[bytes]:
    return list(
        map(to_bytes, literals("tests/judge/test_replies.py", "tests/judge/test_styles.py"))
    )


def mutator() -> TextMutator:
    found = words("scorers/judge/*.py", "scorers/rubric.py", "search/tournaments.py")
    return TextMutator([*found, "§", "¶"], [*_SEEDS, *literals("tests/judge/*.py")])
