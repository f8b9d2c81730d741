from .pool import (
    Answerer as Answerer,
    Builder as Builder,
    WorkerDied as WorkerDied,
    WorkerProcess as WorkerProcess,
    WorkerReply as WorkerReply,
    pickled as pickled,
    usable_cores as usable_cores,
)
from .sandbox import (
    Dialogue as Dialogue,
    Extras as Extras,
    Limits as Limits,
    Outcome as Outcome,
    Sandbox as Sandbox,
    Stopped as Stopped,
)
from .worker import CallStopped as CallStopped, Worker as Worker
