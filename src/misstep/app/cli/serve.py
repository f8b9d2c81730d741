"""`misstep serve`."""

import os
from typing import Annotated

import typer

from misstep.app.cli import options
from misstep.app.cli.groups import ReadingFlags, ScoringFlags, grouped
from misstep.app.cli.terminal import Terminal
from misstep.core.errors import UsageError


@grouped(without=("encoding",))
def serve(
    *,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65_535, help="0 takes a free one.")
    ] = 8700,
    host: Annotated[
        str,
        typer.Option(metavar="ADDRESS", help="Any but loopback needs a key in MISSTEP_API_KEY."),
    ] = "127.0.0.1",
    workers: options.Workers = None,
    queue: Annotated[
        int, typer.Option(metavar="N", min=1, help="Answer 429 while this many traces wait.")
    ] = 4096,
    max_body_mb: Annotated[
        int, typer.Option(metavar="N", min=1, help="Answer 413 to a larger body.")
    ] = 16,
    method: options.CreditMethod = None,
    rewards: options.Rewards = None,
    gates: options.Gates = None,
    outcome_column: options.OutcomeColumn = None,
    scoring: ScoringFlags,
    reading: ReadingFlags,
) -> None:
    """Serve scores, advantages and rewards over HTTP.

    Example: misstep serve --scorer prm:my-prm --scorer checks --port 8700
    """
    terminal = Terminal(writes_files=True)
    with terminal.guarding():
        from misstep.app.server import app as process
        from misstep.app.server.app import Service
        from misstep.app.sockets import listen
        from misstep.credit.job import load_method
        from misstep.scorers.http import KEY_VARIABLE

        key = os.environ.get(KEY_VARIABLE, "").strip()
        process.check_address(host, key)
        credit = load_method(method, rewards or (), gates or ())
        if credit.needs_policy:
            raise UsageError("this --method asks the policy, which a server cannot reach")
        service = Service(
            recipe=scoring.recipe(),
            options=reading.checked(),
            method=credit,
            outcome_column=outcome_column,
            key=key,
            max_traces=queue,
            max_body_bytes=max_body_mb * 1_000_000,
            on_failure=terminal.warn,
        )
        with listen(port, host) as listener, process.opened(service, workers) as app:
            url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
            ready = f"Serving {service.recipe.scorer.info.name} at {url} (routes: {url}/docs)"
            process.serve(app, listener, lambda: terminal.say(ready))
