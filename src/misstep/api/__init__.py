"""The Python functions that `misstep` exports.

Each imports its job when it is called, so that `import misstep` stays quick.
"""

from misstep.api.files import read, write
from misstep.api.results import Result, to_frame
from misstep.api.scoring import ascore, load_scorer, score, score_many

__all__ = ["Result", "ascore", "load_scorer", "read", "score", "score_many", "to_frame", "write"]
