from .config import (
    SearchOptions as SearchOptions,
    SelectConfig as SelectConfig,
    SolveConfig as SolveConfig,
)
from .job import Searcher as Searcher, SolveJob as SolveJob, search_files as search_files
from .methods import likely_demand as likely_demand
from .metrics import (
    CurvePoint as CurvePoint,
    MajorityMetrics as MajorityMetrics,
    ProblemResult as ProblemResult,
    Proportion as Proportion,
    SearchComparison as SearchComparison,
    SearchMetrics as SearchMetrics,
    SearchTally as SearchTally,
    mean_by_problem as mean_by_problem,
)
from .ranking import is_idle as is_idle, rank_traces as rank_traces
from .selection import SelectJob as SelectJob
