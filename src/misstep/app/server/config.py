"""The settings of the reward server."""

from typing import Annotated

from misstep.app.sockets import LOOPBACK
from misstep.core import Option
from misstep.credit import CreditOptions
from misstep.data import ReadingOptions
from misstep.scorers import ScoringOptions


class ServeConfig(CreditOptions, ScoringOptions, ReadingOptions):
    without = ("encoding",)

    port: Annotated[
        int, Option("The port to listen on. 0 takes a free one.", "N", min=0, max=65_535)
    ] = 8700
    host: Annotated[
        str,
        Option(
            "The address to listen on. Any but loopback needs a key in MISSTEP_API_KEY.", "ADDRESS"
        ),
    ] = LOOPBACK
    workers: Annotated[
        int | None,
        Option(
            "How many processes do the work. By default, the checks use every core.",
            "N",
            min=1,
            max=1024,
        ),
    ] = None
    queue: Annotated[int, Option("Answer 429 while this many traces wait.", "N", min=1)] = 4096
    max_body_mb: Annotated[
        int, Option("Answer 413 to a body of more megabytes than this.", "N", min=1)
    ] = 16
