"""Process rewards: a score and a reason for every step of a reasoning trace."""

from misstep.api import Result, ascore, load_scorer, read, score, score_many, to_frame, write
from misstep.core.errors import MisstepError
from misstep.core.scored import ScoredStep, ScoredTrace
from misstep.core.scorer import Meaning, Scorer, ScorerInfo
from misstep.core.trace import Step, Trace
from misstep.core.verdict import Abstention, Evidence, Verdict
from misstep.core.version import __version__

__all__ = [
    "Abstention",
    "Evidence",
    "Meaning",
    "MisstepError",
    "Result",
    "ScoredStep",
    "ScoredTrace",
    "Scorer",
    "ScorerInfo",
    "Step",
    "Trace",
    "Verdict",
    "__version__",
    "ascore",
    "load_scorer",
    "read",
    "score",
    "score_many",
    "to_frame",
    "write",
]
