import runpy
from pathlib import Path

import pytest

TABLES = runpy.run_path(str(Path(__file__).with_name("tables.py")))
PAGES = [p for p in sorted(TABLES["DOCS"].rglob("*.md")) if "<!-- settings" in p.read_text("utf-8")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tables_of_settings_are_those_of_the_config_models(page):
    assert page.read_text("utf-8") == TABLES["filled"](page), "run python tests/docs/tables.py"
