"""Each page's examples run in order, in a folder of their own, and print what the page shows."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from typer.testing import CliRunner

from misstep.app.cli.app import make_app

MODELS = ["HuggingFaceTB/SmolLM2-135M", "HuggingFaceTB/SmolLM2-135M-Instruct"]
USUAL_ADDRESS = "http://127.0.0.1:8700"


def shows(shown, printed):
    """Whether they agree but for white space. A line of `...` stands for any text."""
    pieces = re.split(r"^\.\.\.$", shown, flags=re.MULTILINE)
    pattern = ".*".join(re.escape(" ".join(piece.split())) for piece in pieces)
    return re.fullmatch(pattern, " ".join(printed.split())) is not None


def require(program):
    if shutil.which(program) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is missing")


class Reader:
    """Types in what a page says."""

    def __init__(self, servers, names):
        self.servers, self.names = servers, names
        self.address = USUAL_ADDRESS

    def follow(self, block):
        if block.language == "python":
            self.run_python(block.text)
        commands, status = block.commands(), 0
        for command in commands:
            if command.words == ["echo", "$?"]:
                status, printed = 0, str(status)
            else:
                assert status == 0, f"status {status} before {command.words}:\n{printed}"
                status, printed = self.run(command.words)
            printed = printed.replace(self.address, USUAL_ADDRESS)
            if command.shown is not None:
                assert shows(command.shown, printed), f"{command.words} printed:\n{printed}"
        assert status == 0, f"status {status} from {commands[-1].words}:\n{printed}"

    def run_python(self, code):
        if named := re.match(r"# (\w+\.py)\n", code):
            Path(named[1]).write_text(code, encoding="utf-8")
        exec(code.replace(USUAL_ADDRESS, self.address), self.names)  # noqa: S102

    def run(self, words):
        program, *arguments = (word.replace(USUAL_ADDRESS, self.address) for word in words)
        if program == "curl":
            require("curl")
            assert self.address != USUAL_ADDRESS, "the page has started no server"
            done = subprocess.run([program, *arguments], capture_output=True, encoding="utf-8")
            return done.returncode, done.stdout
        assert program == "misstep", f"no test knows how to run {program}"
        if arguments[0] == "serve":
            return 0, self.serve(arguments)
        if "--run-code" in arguments:
            require("bwrap")
        result = CliRunner().invoke(make_app(), arguments, catch_exceptions=False)
        return result.exit_code, result.output

    def serve(self, arguments):
        """Starts the server on a free port, and gives its first line."""
        command = [sys.executable, "-m", "misstep", *arguments, "--port", "0"]
        server = subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8")
        self.servers.enter_context(server)
        self.servers.callback(server.terminate)
        line = server.stdout.readline()
        self.address = re.search(r"http://127\.0\.0\.1:\d+", line)[0]
        return line


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    """A tiny random model, as the tests of the trainers build it: its names, and its folder."""
    makers = runpy.run_path(str(Path(__file__).parents[1] / "integrations/conftest.py"))
    tokenizer = makers["make_tokenizer"]()
    names = {"tokenizer": tokenizer, "model": makers["make_model"](tokenizer)}
    folder = tmp_path_factory.mktemp("stand-in")
    for part in names.values():
        part.save_pretrained(folder)
    return names, folder


@pytest.fixture
def reader(root, stand_in, tmp_path, monkeypatch):
    """In a clone after `make demo`, where the models' hub ids are folders with the stand-in."""
    names, model = stand_in
    shutil.copytree(root / "examples", tmp_path / "examples")
    (tmp_path / "out").mkdir()
    for folder in tmp_path, tmp_path / "examples":  # a recipe's paths are relative to it
        for name in MODELS:
            shutil.copytree(model, folder / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("gc.collect", lambda *_: 0)  # TRL's call takes longer than its tiny run
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "datasets")
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("MISSTEP_API_KEY", "MISSTEP_DEBUG", "FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    with ExitStack() as servers:
        yield Reader(servers, dict(names))


def test_the_page_does_what_it_says(page_to_run, reader):
    for block in page_to_run.runs:
        reader.follow(block)


@pytest.mark.parametrize(
    ("shown", "agrees"),
    [
        ("a  b\nc\n", True),
        ("a b\n...\n", True),
        ("...\nc\n", True),
        ("a b\n", False),
        ("a b ...\n", False),
        ("c\n...\na b\n", False),
        ("", False),
    ],
)
def test_shown_output_is_compared_whole_and_in_order(shown, agrees):
    assert shows(shown, "a b \nc\n") is agrees
