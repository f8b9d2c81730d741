from .config import (
    FilterConfig as FilterConfig,
    RubricConfig as RubricConfig,
    ScoreConfig as ScoreConfig,
)
from .filter import FilterJob as FilterJob
from .rubric import RubricJob as RubricJob
from .score import ScoreJob as ScoreJob, ScoringJob as ScoringJob, score_files as score_files
from .summary import (
    Finding as Finding,
    Summary as Summary,
    decided_faults as decided_faults,
    failed_steps as failed_steps,
    finding_of as finding_of,
)
