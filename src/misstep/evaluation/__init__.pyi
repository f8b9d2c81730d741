from .agreement import AgreementJob as AgreementJob
from .audit.job import AuditJob as AuditJob
from .calibration import CalibrationJob as CalibrationJob
from .comparison import ComparisonJob as ComparisonJob
from .config import (
    FOLDS as FOLDS,
    MARGIN as MARGIN,
    AgreementConfig as AgreementConfig,
    AuditConfig as AuditConfig,
    CalibrateConfig as CalibrateConfig,
    EvaluateConfig as EvaluateConfig,
    WatchConfig as WatchConfig,
)
from .job import (
    Evaluation as Evaluation,
    EvaluationJob as EvaluationJob,
    FileEvaluation as FileEvaluation,
)
from .metrics import Metrics as Metrics
from .watch import ROWS_AN_UPDATE as ROWS_AN_UPDATE, WatchJob as WatchJob, verify as verify
from .watcher import (
    WatchedRollout as WatchedRollout,
    Watcher as Watcher,
    update_metrics as update_metrics,
    write_review as write_review,
)
