from .config import (
    TrainConfig as TrainConfig,
    TrainOptions as TrainOptions,
    is_launched as is_launched,
    is_main_process as is_main_process,
)
from .folder import Workspace as Workspace
from .job import TrainJob as TrainJob
from .network import declaration_for as declaration_for
from .samples import ValidationMetrics as ValidationMetrics
