from .config import AnnotateConfig as AnnotateConfig, ExportConfig as ExportConfig
from .export import ExportJob as ExportJob, finished_sheets as finished_sheets
from .inputs import (
    AnnotationJob as AnnotationJob,
    Scale as Scale,
    label_cell as label_cell,
    scale_of as scale_of,
    scale_of_example as scale_of_example,
)
from .store import (
    ERROR as ERROR,
    GOOD as GOOD,
    MAX_NAME_LENGTH as MAX_NAME_LENGTH,
    NEUTRAL as NEUTRAL,
    AnnotationItem as AnnotationItem,
    ItemSide as ItemSide,
    Mode as Mode,
    Queue as Queue,
    QueueChange as QueueChange,
    Sheet as Sheet,
    Store as Store,
    StoreSettings as StoreSettings,
    is_database as is_database,
    name_key as name_key,
    rating_of as rating_of,
    read_sheets as read_sheets,
    tidy_name as tidy_name,
    unanimous as unanimous,
    votes_on as votes_on,
)
