"""What is not run is still held against the code: commands, flags, recipes and links."""

import json
import re
import tomllib
from itertools import groupby

import typer

from misstep.app.cli.app import make_app
from misstep.credit import parts
from misstep.scorers.kinds import KINDS, config_class
from misstep.search.methods import METHODS

COMMANDS = typer.main.get_command(make_app()).commands
LANGUAGES = {"console", "json", "python", "sh", "text", "toml"}


def flags_of(command):
    return {"--help", *(flag for p in command.params for flag in (*p.opts, *p.secondary_opts))}


def calls_in(words):
    """The arguments of each `misstep` in a shell line, also in a pipe or after `python -m`."""
    for _, group in groupby(words, lambda word: word in ("|", ">", "&&")):
        part = list(group)
        if "misstep" in part[:-1]:
            yield part[part.index("misstep") + 1 :]


def spans(page):
    return re.findall(r"`([^`]+)`", page.prose)


def links(page):
    """Each relative link, as a file and an anchor."""
    for target in re.findall(r"\]\(([^)\s]+)\)", page.prose):
        file, _, anchor = target.partition("#")
        if "://" not in file:
            yield (page.path.parent / file).resolve() if file else page.path, anchor


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", page.prose, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def scorer_tables(value):
    if isinstance(value, dict) and "kind" in value:
        yield value
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from scorer_tables(inner)


def test_every_block_is_of_a_kind_that_the_tests_know(pages):
    found = {(name, block.language) for name, page in pages.items() for block in page.blocks}
    assert {(name, language) for name, language in found if language not in LANGUAGES} == set()


def test_every_command_line_parses(pages):
    calls = [
        (name, call)
        for name, page in pages.items()
        for block in page.blocks
        for command in block.commands()
        for call in calls_in(command.words)
    ]
    refused = []
    for name, (command, *arguments) in calls:
        try:
            COMMANDS[command].make_context(command, arguments)
        except Exception as error:
            refused.append((name, command, repr(error)))
    assert {call[0] for _, call in calls} == set(COMMANDS)
    assert not refused, refused


def test_commands_and_flags_in_the_text_exist(pages, root):
    scripts = " ".join(file.read_text("utf-8") for file in root.glob("benchmarks/*.py"))
    anywhere = {"--version"}.union(*map(flags_of, COMMANDS.values()))
    unknown = []
    for name, page in pages.items():
        known = anywhere | set(re.findall(r"--[a-z-]+", scripts) if "benchmarks" in name else ())
        for span in spans(page):
            words = span.removeprefix("misstep ").split()
            if words[0] in COMMANDS:
                allowed = flags_of(COMMANDS[words[0]])
            elif span.startswith(("--", "misstep --")):
                allowed = known
            elif span.startswith("misstep "):
                unknown.append((name, span))
                continue
            else:
                continue
            if set(re.findall(r"(?<!\S)--[a-z][a-z-]*", span)) - allowed:
                unknown.append((name, span))
    assert not unknown, unknown


def test_every_flag_is_in_the_manual(pages):
    text = " ".join(span for page in pages.values() for span in spans(page))
    named = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", text))
    missing = {
        parameter.opts[0]
        for command in COMMANDS.values()
        for parameter in command.params
        if parameter.opts[0].startswith("-") and not named & set(parameter.opts)
    }
    assert not missing, missing


def test_toml_loads_and_its_scorers_have_known_keys(pages):
    recipes = [tomllib.loads(text) for page in pages.values() for text in page.code("toml")]
    tables = [table for recipe in recipes for table in scorer_tables(recipe.get("scorer"))]
    assert tables
    for table in tables:
        config_class(table["kind"]).model_validate(table)


def test_json_loads(pages):
    rows = [json.loads(text) for page in pages.values() for text in page.code("json")]
    assert {type(row) for row in rows} == {dict}


def test_every_link_and_anchor_resolves(pages):
    headings = {page.path: anchors(page) for page in pages.values()}
    broken = [
        (name, file.name, anchor)
        for name, page in pages.items()
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in headings.get(file, ()))
    ]
    assert not broken, broken


def test_every_page_is_in_a_table_of_contents_and_every_picture_is_shown(pages, root):
    listed = {
        file for name in pages if name.endswith("README.md") for file, _ in links(pages[name])
    }
    assert {page.path for page in pages.values()} - listed == set()
    shown = {file for page in pages.values() for file, _ in links(page)}
    assert set(root.glob("docs/images/*")) - shown == set()


def test_pages_that_the_code_names_exist(root):
    files = [*root.glob("src/**/*.py"), *root.glob("src/**/*.sql"), *root.glob("benchmarks/*.py")]
    named = {page for f in files for page in re.findall(r"docs/[\w/-]+\.md", f.read_text("utf-8"))}
    assert named
    assert {page for page in named if not (root / page).exists()} == set()


def test_the_methods_page_names_every_method(pages):
    named = {
        word for span in spans(pages["docs/methods.md"]) for word in re.findall(r"[\w-]+", span)
    }
    plumbing = {"column", "file", "http", "py"}  # they carry scores, and make none
    methods = {*KINDS, *METHODS, *parts.ADVANTAGES, *parts.REWARDS, *parts.GATES}
    assert methods - named == plumbing
