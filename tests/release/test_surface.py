"""Every public name, argument, flag, option and route is as surface.txt records it."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[2]
surface = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("surface.py"))))


@pytest.fixture(scope="module")
def differences():
    pinned = surface.from_text(surface.FILE.read_text(encoding="utf-8"))
    return surface.compare(pinned, surface.current())


def test_nothing_public_was_removed_or_changed(differences):
    broken, _ = differences
    assert not broken, "\n".join(["Users rely on these; keep the old form working:", *broken])


def test_what_is_new_is_recorded(differences):
    _, added = differences
    advice = "If these are to stay for ever, run `python tests/release/surface.py`:"
    assert not added, "\n".join([advice, *added])


@pytest.mark.parametrize(
    ("found", "broken", "added"),
    [
        ({"f": ["a = 1"], "g": []}, [], []),
        ({"f": ["a = 1"]}, ["g: is gone"], []),
        ({"f": ["a = 2"], "g": []}, ["f: `a = 1` is gone or changed"], ["f: `a = 2` is new"]),
        ({"f": ["a = 1"], "g": ["b (required)"]}, ["g: `b (required)` is new"], []),
        ({"f": ["a = 1"], "g": [], "h": ["b (required)"]}, [], ["h: is new"]),
    ],
)
def test_breaking_changes_are_told_from_additions(found, broken, added):
    pinned = surface.from_text(surface.as_text({"f": ["a = 1"], "g": []}))
    assert surface.compare(pinned, found) == (broken, added)


def test_the_manual_imports_only_public_modules():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md"), *(ROOT / "examples").glob("*.py")]
    statement = re.compile(r"^(?:from|import) (misstep[\w.]*)", re.MULTILINE)
    imported = {name for page in pages for name in statement.findall(page.read_text("utf-8"))}
    assert "misstep" in imported and imported <= set(surface.MODULES)
