from .aggregation import (
    AGGREGATES as AGGREGATES,
    UNFINISHED as UNFINISHED,
    UNVERIFIED as UNVERIFIED,
    Aggregation as Aggregation,
    choose_aggregation as choose_aggregation,
    unit_score as unit_score,
)
from .awaiting import (
    Caller as Caller,
    all_of as all_of,
    current_caller as current_caller,
    run_coroutine as run_coroutine,
)
from .budget import (
    Cost as Cost,
    Meter as Meter,
    current_meter as current_meter,
    metering as metering,
)
from .config import (
    COST as COST,
    Config as Config,
    CostOptions as CostOptions,
    JobConfig as JobConfig,
    Limit as Limit,
    LimitEach as LimitEach,
    LimitProblems as LimitProblems,
    Option as Option,
    Seed as Seed,
    Setting as Setting,
    names_folder as names_folder,
    settings_of as settings_of,
)
from .contract import (
    AdaptedScorer as AdaptedScorer,
    BaseScorer as BaseScorer,
    adapted as adapted,
    blaming as blaming,
    checked_info as checked_info,
    checked_score as checked_score,
    checked_verdicts as checked_verdicts,
    no_scores_for as no_scores_for,
    on_trace as on_trace,
    refuse_references as refuse_references,
    shown_to as shown_to,
    step_list as step_list,
)
from .display import (
    INVISIBLE as INVISIBLE,
    UNSAFE as UNSAFE,
    counted as counted,
    printable as printable,
)
from .errors import (
    BudgetError as BudgetError,
    InputError as InputError,
    MisstepError as MisstepError,
    ModelError as ModelError,
    OutputError as OutputError,
    ScorerError as ScorerError,
    UsageError as UsageError,
    install_command as install_command,
)
from .events import Listener as Listener
from .failures import (
    QUOTED_REPLY as QUOTED_REPLY,
    StoredStep as StoredStep,
    VerdictCounts as VerdictCounts,
    is_undecided as is_undecided,
    stored_failure as stored_failure,
    why_failed as why_failed,
)
from .importing import find_member as find_member, import_module as import_module
from .keys import (
    annotation_seed as annotation_seed,
    flywheel_key as flywheel_key,
    problem_key as problem_key,
    prompt_key as prompt_key,
    search_key as search_key,
    single_spaced as single_spaced,
    text_key as text_key,
)
from .language import (
    Completion as Completion,
    Ending as Ending,
    LanguageModel as LanguageModel,
    Prompt as Prompt,
    derive_seed as derive_seed,
    likely_prompt_tokens as likely_prompt_tokens,
    likely_tokens as likely_tokens,
)
from .policy import (
    Descendant as Descendant,
    Extension as Extension,
    Policy as Policy,
    Request as Request,
    Stop as Stop,
)
from .scored import (
    FAULTY as FAULTY,
    NO_FAULT as NO_FAULT,
    STEP_WIDTH as STEP_WIDTH,
    ScoredStep as ScoredStep,
    ScoredTrace as ScoredTrace,
    Status as Status,
    describe_step as describe_step,
    status_of as status_of,
)
from .scorer import (
    Abstention as Abstention,
    Evidence as Evidence,
    Meaning as Meaning,
    Scorer as Scorer,
    ScorerInfo as ScorerInfo,
    Verdict as Verdict,
)
from .scoring import (
    choose_threshold as choose_threshold,
    score_traces as score_traces,
    scored_trace as scored_trace,
    unjudged as unjudged,
)
from .settings import (
    ESCAPES as ESCAPES,
    NEXT_OPTION as NEXT_OPTION,
    Spelling as Spelling,
    as_keyword as as_keyword,
    current_spelling as current_spelling,
    setting as setting,
    spelling as spelling,
    split_options as split_options,
    unescape as unescape,
)
from .stats import (
    LEVEL as LEVEL,
    MAX_LOG_ODDS as MAX_LOG_ODDS,
    MAX_SLOPE as MAX_SLOPE,
    Curve as Curve,
    Estimate as Estimate,
    Interval as Interval,
    Numbers as Numbers,
    Polyline as Polyline,
    Ranking as Ranking,
    Reliability as Reliability,
    Sigmoid as Sigmoid,
    accuracy as accuracy,
    bootstrap as bootstrap,
    cohen_kappa as cohen_kappa,
    fit_logistic as fit_logistic,
    fleiss_kappa as fleiss_kappa,
    harmonic_f1 as harmonic_f1,
    krippendorff_alpha as krippendorff_alpha,
    log_odds as log_odds,
    logistic as logistic,
    mean_of as mean_of,
    observed_agreement as observed_agreement,
)
from .trace import (
    Example as Example,
    Message as Message,
    Reference as Reference,
    Step as Step,
    Tool as Tool,
    ToolCall as ToolCall,
    ToolResult as ToolResult,
    Trace as Trace,
    TraceId as TraceId,
)
from .version import __version__ as __version__
