"""`misstep calibrate`."""

from misstep.app.api.evaluation_jobs import calibrate
from misstep.app.cli.command import JSON, JobCommand


class CalibrateCommand(JobCommand):
    """Turn a scorer's numbers into probabilities, and fit its threshold.

    Example: misstep calibrate labelled.jsonl --scorer prm:my-prm -o calibrated.toml
    """

    function = calibrate
    switches = JSON
