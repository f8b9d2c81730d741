"""A checkpoint's chat template, rendered with Jinja alone: no torch and no transformers."""

import hashlib
import json
import re
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any, NoReturn

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from misstep.core import UsageError, printable
from misstep.models.remote.endpoint import without_system_role

_CONFIG, _TEMPLATE, _TOKENIZER = "tokenizer_config.json", "chat_template.jinja", "tokenizer.json"
_TRAINING_TAGS = re.compile(r"(\{%-?\s*)(end)?generation(\s*-?%\})")

_Find = Callable[[str], Path | None]


class ChatTemplate:
    """A compiled chat template, and the special tokens of its tokenizer."""

    def __init__(self, place: str, source: str, config: Any, tokenizer: Any) -> None:
        self._place = place
        self._names = {
            name: text
            for name, token in config.items()
            if name.endswith("_token")
            and isinstance(text := token.get("content") if isinstance(token, dict) else token, str)
        }
        added = [
            *config.get("added_tokens_decoder", {}).values(),
            *tokenizer.get("added_tokens", []),
        ]
        self.special = [*self._names.values(), *(t["content"] for t in added if t.get("special"))]
        # A server tokenizes a raw prompt with its defaults, which may put this token first again.
        bos = self._names.get("bos_token", "")
        framing = json.dumps(tokenizer.get("post_processor"), ensure_ascii=False)
        adds_bos = f'"id": "{bos}"' in framing or config.get("add_bos_token")
        self._added_by_server = bos if adds_bos else ""
        # The settings that templates are written for. A template is code, so it is sandboxed.
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.globals |= {"raise_exception": _refuse, "strftime_now": date.today().strftime}
        self._template = environment.from_string(
            _TRAINING_TAGS.sub(lambda m: f"{m[1]}{'endif' if m[2] else 'if true'}{m[3]}", source)
        )

    def render(self, turns: list[dict[str, str]]) -> str:
        """The chat as text, up to where the assistant's turn starts."""
        for messages in (turns, without_system_role(turns)):
            try:
                text = self._template.render(
                    self._names, messages=messages, add_generation_prompt=True, tools=None
                )
            except Exception as error:  # a template can raise anything
                cause = printable(str(error), 200)
            else:
                return text.removeprefix(self._added_by_server)
        raise UsageError(f"{self._place}: the chat template failed: {cause}")


class TemplateSource:
    """Where a template comes from: the `tokenizer` option, or a folder named as the model."""

    def __init__(self, model: str, tokenizer: str | None, folder: Path) -> None:
        self._name, self.given = tokenizer or model, tokenizer is not None
        self._template = None
        self.identity = tokenizer
        path = folder / Path(self._name).expanduser()
        self._is_hub_id = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", self._name) is not None
        if _is_folder(path):
            self._is_hub_id = False
            self._template = self._read(
                lambda name: path / name if (path / name).exists() else None
            )
        elif self.given and not self._is_hub_id:
            raise UsageError(f"tokenizer {self._name}: not a folder or a hub id")

    def template(self, *, downloaded: bool = False) -> ChatTemplate | None:
        """The template, if any. With `downloaded`, the hub's cache on this disk is tried too."""
        if self._template is None and self._is_hub_id and (self.given or downloaded):
            self._template = self._read(self._from_hub)
        return self._template

    def _from_hub(self, name: str) -> Path | None:
        try:
            import huggingface_hub as hub
        except ImportError:
            if not self.given:
                return None
            raise UsageError(
                f"tokenizer {self._name}: a hub id needs `pip install huggingface_hub`"
            ) from None
        try:
            return Path(hub.hf_hub_download(self._name, name, local_files_only=not self.given))
        except Exception as error:  # its errors have no common base
            if self.given and name == _CONFIG:
                cause = type(error).__name__
                raise UsageError(
                    f"tokenizer {self._name}: not a folder, and the hub gave no {name} ({cause})"
                ) from None
            return None

    def _read(self, find: _Find) -> ChatTemplate | None:
        def text(name: str) -> str:
            return "" if (path := find(name)) is None else path.read_text("utf-8-sig")

        try:
            settings = text(_CONFIG)
            config = json.loads(settings or "{}")
            source = text(_TEMPLATE) or config.get("chat_template")
            if isinstance(source, list):
                source = {one["name"]: one["template"] for one in source}["default"]
            if source:
                self.identity = hashlib.sha256(json.dumps([settings, source]).encode()).hexdigest()
                tokenizer = json.loads(text(_TOKENIZER) or "{}")
                return ChatTemplate(f"tokenizer {self._name}", source, config, tokenizer)
        except (
            OSError,
            ValueError,
            KeyError,
            TypeError,
            AttributeError,
            jinja2.TemplateError,
        ) as e:
            cause = printable(f"{type(e).__name__}: {e}", 200)
            raise UsageError(f"tokenizer {self._name}: cannot be read: {cause}") from None
        if self.given:
            raise UsageError(f"tokenizer {self._name}: it has no chat template")
        return None


def _is_folder(path: Path) -> bool:
    try:
        return path.is_dir()
    except OSError:  # a server's name for a model need not be a possible path
        return False


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
