"""The manual's pages, cut into blocks. docs/developing.md says what is done with each kind."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


@dataclass
class Command:
    words: list[str]
    shown: str | None
    """Its output as the page shows it, or None in a block that shows none."""


@dataclass(frozen=True)
class Block:
    language: str
    text: str

    def commands(self):
        """A `console` block has them after `$`, each above its output. In `sh`, every line is."""
        text = self.text.replace("\\\n", " ")
        if self.language == "sh":
            lines = (shlex.split(line, comments=True) for line in text.splitlines())
            return [Command(words, None) for words in lines if words]
        if self.language != "console":
            return []
        parts = (part.partition("\n") for part in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:])
        return [Command(shlex.split(line, comments=True), shown) for line, _, shown in parts]


@dataclass(frozen=True)
class Page:
    path: Path

    @property
    def name(self):
        return self.path.relative_to(ROOT).as_posix()

    @property
    def prose(self):
        return FENCE.sub("", self.path.read_text("utf-8"))

    @property
    def blocks(self):
        return [Block(*found) for found in FENCE.findall(self.path.read_text("utf-8"))]

    def code(self, language):
        return [block.text for block in self.blocks if block.language == language]

    @property
    def runs(self):
        """The blocks that are run, in order."""
        languages = {"python", "console"} | ({"sh"} if self.path.parent.name == "guides" else set())
        return [block for block in self.blocks if block.language in languages]


PAGES = [
    Page(path)
    for pattern in ("README.md", "examples/*.md", "docs/**/*.md")
    for path in sorted(ROOT.glob(pattern))
]


def pytest_generate_tests(metafunc):
    if "page_to_run" in metafunc.fixturenames:
        pages = [page for page in PAGES if page.runs]
        metafunc.parametrize("page_to_run", pages, ids=[page.name for page in pages])


@pytest.fixture
def pages():
    return {page.name: page for page in PAGES}


@pytest.fixture
def root():
    return ROOT
