"""Flawed traces with a known first error, made from correct ones."""

from misstep.training.labels.inject.method import Inject as make_method

__all__ = ["make_method"]
