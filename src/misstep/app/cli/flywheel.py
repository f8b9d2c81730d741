"""`misstep flywheel`."""

from misstep.app.api.training_jobs import flywheel
from misstep.app.cli.command import JobCommand


class FlywheelCommand(JobCommand):
    """Run rounds of search, labelling, training a PRM, improving the policy and evaluating.

    Example: misstep flywheel recipe.toml -o run
    """

    function = flywheel
    has_default_output = True
