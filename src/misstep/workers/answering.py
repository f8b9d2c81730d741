"""What a worker does with a call, wherever it runs, and what the caller does with the reply."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from misstep.core.errors import MisstepError
from misstep.core.spending import Meter, current_meter, metering

Builder = Callable[[], Callable[[Any], Any]]
"""It is pickled, as are the arguments and results of what it builds."""

_COUNTS = [field.name for field in fields(Meter) if field.name != "budget"]
_charging = threading.Lock()


class WorkerDied(MisstepError):
    pass


@dataclass(frozen=True, slots=True)
class Reply:
    result: Any
    failure: MisstepError | None
    meter: Meter

    def taken(self) -> Any:
        """The result, once the caller has been charged for it. A failure is raised."""
        meter = current_meter()
        with _charging:
            for name in _COUNTS:
                setattr(meter, name, getattr(meter, name) + getattr(self.meter, name))
        if self.failure is not None:
            raise self.failure
        return self.result


class Answerer:
    """Builds its function at the first call, so that a failure to load is a reply like any."""

    def __init__(self, build: Builder) -> None:
        self._build = build
        self._function: Callable[[Any], Any] | None = None

    def __call__(self, argument: Any) -> Reply:
        with metering() as meter:
            try:
                self._function = self._function or self._build()
                return Reply(self._function(argument), None, meter)
            except MisstepError as error:
                return Reply(None, error, meter)
            except Exception as error:  # it may not survive pickling
                cause = f"a worker process failed: {type(error).__name__}: {error}"
                return Reply(None, MisstepError(cause), meter)
