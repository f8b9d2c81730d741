from .config import METHODS as METHODS, LabelConfig as LabelConfig, LabelOptions as LabelOptions
from .inject.faults import BY_PROGRAM as BY_PROGRAM, plant as plant, refuted_steps as refuted_steps
from .inject.method import why_unfit as why_unfit
from .inject.worksheet import read_worksheet as read_worksheet
from .job import (
    LabelJob as LabelJob,
    Labeller as Labeller,
    label_files as label_files,
    replies_beside as replies_beside,
)
from .method import LabelMethod as LabelMethod, LabelOutcome as LabelOutcome, LeftOut as LeftOut
from .rows import label_rows as label_rows, labelled_by as labelled_by, write_labels as write_labels
