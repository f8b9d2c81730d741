"""The commands `label` and `annotate`."""

import shlex
from contextlib import suppress
from typing import TYPE_CHECKING

from misstep.app.api.job_results import spent_lines
from misstep.app.api.jobs import accounting
from misstep.app.api.label_jobs import export_annotations, label
from misstep.app.cli.command import JobCommand
from misstep.app.cli.terminal import BAD_ROWS, Terminal
from misstep.core import Meter, counted
from misstep.data import claimed
from misstep.training.annotation import AnnotateConfig

if TYPE_CHECKING:
    from misstep.training.annotation import AnnotationJob, QueueChange, Store


class LabelCommand(JobCommand):
    """Make step labels, in TRL's stepwise layout: prompt, completions and labels.

    Without -o, the rows go to stdout.

    Example: misstep label solutions.jsonl --method rollouts --policy MODEL -n 8 -o labels.jsonl
    """

    function = label
    prints_rows = True


class AnnotateCommand(JobCommand):
    """Serve a page on which people label steps, or compare two traces or steps.

    Example: misstep annotate solutions.jsonl --adjudicator ada
    """

    function = export_annotations

    @classmethod
    def config_type(cls) -> type[AnnotateConfig]:
        return AnnotateConfig

    def make_terminal(self) -> Terminal:
        to_stdout = "export" in self.given and not self.saves
        return Terminal(stdout_has_data=to_stdout, writes_files=not to_stdout)

    def call(self, config: AnnotateConfig) -> int:
        if config.export is not None:
            return super().call(config.as_export())
        with accounting(config.budget) as meter:
            job = config.build(self)
            if config.dry_run:
                self.show_estimate(job.estimate())
                return 0
            self._serve(job, config.port, meter)
            store = shlex.quote(str(job.store))
            self.note(f"To export: misstep annotate {store} --export OUT.jsonl")
        return BAD_ROWS if job.bad_rows else 0

    def _serve(self, job: "AnnotationJob", port: int, meter: Meter) -> None:
        from misstep.app.annotation.server import make_app, serve
        from misstep.app.sockets import listen
        from misstep.training.annotation import Store

        with claimed(job.store), listen(port) as socket:  # first, so a refusal costs no scoring
            unscored = job.sort()
            self.terminal.end_progress()
            for line in spent_lines(meter):
                self.note(line)
            if unscored:
                self.note(f"The scorer has no scores for {unscored:,}, which come last")
            with Store(job.store, create=job.settings) as store:
                change = job.fill(store)
                app = make_app(store)
                self._show_progress(store, change)
                host, port = socket.getsockname()
                address = (f"http://{host}:{port}/", "bold")
                with suppress(KeyboardInterrupt):
                    self.terminal.say("Open ", address, "  (Ctrl-C stops)")
                    serve(app, socket)
                self._show_progress(store)

    def _show_progress(self, store: "Store", change: "QueueChange | None" = None) -> None:
        from misstep.app.annotation.actions import progress

        settings, now = store.settings, progress(store)
        self.note(
            f"{store.path}: {counted(now.items, settings.mode.noun)}, {now.complete:,} finished by "
            f"{counted(settings.annotators, 'annotator')}, {now.begun:,} by fewer; "
            f"{counted(now.disputes, 'open disagreement')}"
        )
        if change and (change.retired or 0 < change.added < now.items):
            self.note(
                f"The input has changed: {change.added:,} joined the queue and {change.retired:,} "
                "left it. All labels are kept, and are exported."
            )
        if now.disputes and not settings.adjudicators:
            self.note("Name someone to settle disagreements with --adjudicator NAME")
