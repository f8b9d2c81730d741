"""Which key a language model's server gets when the user names none."""

import os

import httpx

from misstep.core.errors import UsageError
from misstep.models.language.remote.endpoint import api_url

_KEY_VARIABLE, _ADDRESS_VARIABLE = "OPENAI_API_KEY", "OPENAI_BASE_URL"
_OPENAI = ("https", "api.openai.com", None)


def default_key_variable(url: httpx.URL) -> str | None:
    """`OPENAI_API_KEY` if `url`, from `api_url`, is OpenAI's or is `OPENAI_BASE_URL`."""
    if _origin(url) == _OPENAI:
        return _KEY_VARIABLE
    try:
        base = api_url(os.environ.get(_ADDRESS_VARIABLE, "").strip())
    except UsageError:  # the variable is other programs' too, so a bad one stops no run
        return None
    # The path counts, since a gateway tells its accounts and providers apart by it.
    return _KEY_VARIABLE if (_origin(url), url.path) == (_origin(base), base.path) else None


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    """httpx gives None for a scheme's usual port."""
    return url.scheme, url.host, url.port
