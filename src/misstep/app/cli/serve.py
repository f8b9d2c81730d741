"""`misstep serve`."""

from misstep.app.cli.command import JobCommand
from misstep.app.cli.terminal import Terminal
from misstep.app.server.config import ServeConfig
from misstep.core.config import Config


class Serve(JobCommand):
    """Serve scores, advantages and rewards over HTTP.

    Example: misstep serve --scorer prm:my-prm --scorer checks --port 8700
    """

    @classmethod
    def config_type(cls) -> type[Config]:
        return ServeConfig

    def make_terminal(self) -> Terminal:
        return Terminal(writes_files=True)  # it goes on serving when nobody reads its output

    def call(self, config: ServeConfig) -> int:
        from misstep.app.server.app import serve

        serve(config, self)
        return 0
