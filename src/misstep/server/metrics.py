"""What Prometheus reads."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self, queued: Callable[[], float]) -> None:
        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self.requests = Counter("misstep_requests", "Requests", ["route", "status"], registry=own)
        self.seconds = Histogram(
            "misstep_request_seconds",
            "Time to answer, waiting included",
            ["route"],
            buckets=(0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300),
            registry=own,
        )
        self.traces = Counter("misstep_traces", "Traces, by result", ["result"], registry=own)
        self.batches = Histogram(
            "misstep_batch_traces", "Scored together", buckets=(1, 2, 4, 8, 16, 32), registry=own
        )
        Gauge("misstep_queued_traces", "Accepted, unanswered", registry=own).set_function(queued)
