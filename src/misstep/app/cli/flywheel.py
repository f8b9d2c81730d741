"""`misstep flywheel`."""

from misstep.app.api.training_jobs import flywheel
from misstep.app.cli.command import JobCommand
from misstep.app.cli.terminal import Terminal


class Flywheel(JobCommand):
    """Run rounds of search, labelling, training a PRM, improving the policy and evaluating.

    Example: misstep flywheel recipe.toml -o run
    """

    function = flywheel

    def make_terminal(self) -> Terminal:
        return Terminal(writes_files=True)  # also into the default folder
