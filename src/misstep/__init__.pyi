from .app.api.credit_jobs import (
    CreditResult as CreditResult,
    PairsResult as PairsResult,
    assign_credit as assign_credit,
    pairs as pairs,
)
from .app.api.evaluation_jobs import (
    AgreementResult as AgreementResult,
    AuditResult as AuditResult,
    CalibrationResult as CalibrationResult,
    ComparedMetrics as ComparedMetrics,
    EvaluationResult as EvaluationResult,
    FileMetrics as FileMetrics,
    ProbeResult as ProbeResult,
    StepMetrics as StepMetrics,
    WatchResult as WatchResult,
    agreement as agreement,
    audit as audit,
    calibrate as calibrate,
    evaluate as evaluate,
    watch as watch,
)
from .app.api.file_jobs import (
    FilterResult as FilterResult,
    ReportResult as ReportResult,
    RubricResult as RubricResult,
    filter_scored as filter_scored,
    report as report,
    rubric as rubric,
)
from .app.api.files import read as read, write as write
from .app.api.label_jobs import (
    AnnotationExport as AnnotationExport,
    LabelResult as LabelResult,
    export_annotations as export_annotations,
    label as label,
)
from .app.api.results import Result as Result, to_frame as to_frame
from .app.api.score_jobs import Scores as Scores, score_many as score_many
from .app.api.scoring import ascore as ascore, load_scorer as load_scorer, score as score
from .app.api.search_jobs import (
    SelectResult as SelectResult,
    SolveResult as SolveResult,
    select as select,
    solve as solve,
)
from .app.api.training_jobs import (
    FlywheelResult as FlywheelResult,
    RLResult as RLResult,
    RoundMetrics as RoundMetrics,
    TrainResult as TrainResult,
    flywheel as flywheel,
    rl as rl,
    train as train,
)
from .core.budget import Cost as Cost
from .core.errors import MisstepError as MisstepError
from .core.scored import ScoredStep as ScoredStep, ScoredTrace as ScoredTrace
from .core.scorer import (
    Abstention as Abstention,
    Evidence as Evidence,
    Meaning as Meaning,
    Scorer as Scorer,
    ScorerInfo as ScorerInfo,
    Verdict as Verdict,
)
from .core.trace import Step as Step, Trace as Trace
from .core.version import __version__ as __version__
