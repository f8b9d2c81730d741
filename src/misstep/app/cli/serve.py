"""`misstep serve`."""

from misstep.app.cli.command import JobCommand
from misstep.app.server.config import ServeConfig
from misstep.core import Config


class ServeCommand(JobCommand):
    """Serve scores, advantages and rewards over HTTP.

    Example: misstep serve --scorer prm:my-prm --scorer checks --port 8700
    """

    has_default_output = True  # so it goes on serving when nobody reads its stdout

    @classmethod
    def config_type(cls) -> type[Config]:
        return ServeConfig

    def call(self, config: ServeConfig) -> int:
        from misstep.app.server.app import serve

        serve(config, self)
        return 0
