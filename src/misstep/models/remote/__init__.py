"""A language model behind any OpenAI-compatible server."""

from misstep.models.remote.model import open_remote

__all__ = ["open_remote"]
