from . import specs as specs
from .combine.ensemble import common_range as common_range, in_common_range as in_common_range
from .combine.veto import Veto as Veto, Wrapper as Wrapper
from .config import BuildContext as BuildContext, Table as Table
from .function import AsyncScorer as AsyncScorer, FunctionScorer as FunctionScorer
from .http import KEY_VARIABLE as KEY_VARIABLE
from .judge.prompts import (
    QUOTES_ARE_MATERIAL as QUOTES_ARE_MATERIAL,
    RESULTS_ARE_NOT_STEPS as RESULTS_ARE_NOT_STEPS,
    has_turns as has_turns,
    quote as quote,
    quote_problem as quote_problem,
    quote_run as quote_run,
)
from .judge.questions import (
    Judging as Judging,
    JudgingOptions as JudgingOptions,
    NoAnswer as NoAnswer,
    Reply as Reply,
    ask as ask,
    ask_each as ask_each,
    cost_of as cost_of,
)
from .judge.scorer import Judge as Judge
from .loaded import LoadedScorer as LoadedScorer, ScorerTree as ScorerTree, build as build
from .options import (
    STEP_SCORES_ONLY as STEP_SCORES_ONLY,
    RunCode as RunCode,
    ScoringOptions as ScoringOptions,
)
from .recipe import (
    Recipe as Recipe,
    check_recipe_name as check_recipe_name,
    write_recipe as write_recipe,
)
from .rollouts import (
    MAX_STEPS as MAX_STEPS,
    ROLLOUTS as ROLLOUTS,
    UNGRADED as UNGRADED,
    UNSOLVED as UNSOLVED,
    Completer as Completer,
    RolloutCounts as RolloutCounts,
    ending_of as ending_of,
    extended as extended,
    objection as objection,
    objection_to_every_prefix as objection_to_every_prefix,
    open_lengths as open_lengths,
)
from .specs import (
    LEARNED as LEARNED,
    RuleFiles as RuleFiles,
    Scorers as Scorers,
    ensemble_of as ensemble_of,
    load_parts as load_parts,
    load_scorer as load_scorer,
    part_names as part_names,
    read_model_setting as read_model_setting,
)
from .stored import StoredScores as StoredScores, unwrapped as unwrapped
