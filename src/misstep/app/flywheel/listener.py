"""How a flywheel reports to whoever started it."""

from misstep.training.prm import config as training


class Listener(training.Listener):
    """Hears nothing; subclass it."""

    def working(self, status: str) -> None:
        """How far the stage has come."""

    def progress(self, status: training.Status) -> None:
        self.working(f"update {status.update:,}/{status.updates:,}  loss {status.loss:.4f}")
