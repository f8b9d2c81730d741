"""SIGTERM, and two commands on one output."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from misstep.app.cli.app import make_app
from misstep.data.outputs import claimed

WAITING = """
import multiprocessing, os, sys, time

def f(problem, steps):
    if problem == "q" and "WAIT" in os.environ:
        try:
            print("waiting", os.getpid(), file=sys.stderr, flush=True)
            time.sleep(600)
        finally:
            os.kill(os.getpid(), 15)  # as `timeout` does, which also signals the group
            open("cleared-up", "w").close()
    return [0.5] * len(steps)

def forks(problem, steps):
    child = multiprocessing.get_context("fork").Process(target=lambda: os.kill(os.getpid(), 15))
    child.start()
    child.join()
    assert child.exitcode == -15
    return [0.5] * len(steps)
"""
WRITERS = [
    "score in.jsonl -o",
    "score in.jsonl --report",
    "filter in.jsonl -o",
    "report in.jsonl -o",
    "rubric in.jsonl --model m -o",
    "calibrate in.jsonl -o",
    "calibrate in.jsonl --report",
    "audit in.jsonl -o",
    "audit in.jsonl --report",
    "watch in.jsonl -o",
    "watch in.jsonl --report",
    "search in.jsonl --policy m -o",
    "search in.jsonl --policy m --report",
    "select in.jsonl -o",
    "label in.jsonl --method inject -o",
    "annotate in.jsonl --export",
    "annotate in.jsonl --port 0 --store",
    "train in.jsonl --base m -o",
    "credit in.jsonl -o",
    "pairs in.jsonl -o",
    "rl recipe.toml -o",
    "flywheel recipe.toml -o",
]


@pytest.fixture
def waiting():
    """Starts a command, and gives its process and the id of the one that is stuck in the scorer."""
    Path("waiting.py").write_text(WAITING)
    started = []

    def start(command):
        line = [sys.executable, "-B", "-m", "misstep", *command.split(), "--scorer", "py:waiting:f"]
        environment = os.environ | {"WAIT": "1"}
        started.append(process := subprocess.Popen(line, env=environment, stderr=subprocess.PIPE))
        said = next(line for line in process.stderr if line.startswith(b"waiting"))
        return process, int(said.split()[1])

    yield start
    for process in started:
        with process:
            process.kill()


def files():
    return {path.name for path in Path().iterdir()} - {"in.jsonl", "waiting.py", "__pycache__"}


def test_sigterm_is_an_interrupt_whose_clearing_up_a_second_does_not_break(waiting):
    process, _ = waiting("score in.jsonl -o out.jsonl --report out.html")
    process.terminate()
    assert b"interrupted\nFinished rows are kept" in process.stderr.read()
    assert process.wait() == 130
    assert files() == {"cleared-up", "out.jsonl.partial", "out.jsonl.partial.settings"}


def test_sigterm_leaves_no_worker(waiting):
    process, worker = waiting("score in.jsonl -o out/ --workers 2")
    process.terminate()
    assert process.wait() == 130
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)


def test_a_scorers_own_fork_still_dies_of_sigterm():
    Path("waiting.py").write_text(WAITING)
    line = [sys.executable, "-m", "misstep", "score", "in.jsonl", "--scorer", "py:waiting:forks"]
    assert subprocess.run(line).returncode == 0


def test_only_the_command_line_handles_signals(misstep):
    misstep("score in.jsonl")
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_an_output_is_held_until_its_run_is_killed(misstep, waiting):
    misstep("score in.jsonl -o scored.jsonl")
    Path("link.jsonl").symlink_to("out.jsonl")
    process, _ = waiting("audit in.jsonl -o out.jsonl")
    second, before = "filter scored.jsonl --no-fault -o link.jsonl", files()
    assert "another run is writing link.jsonl" in misstep(second, 2).stderr
    misstep("score in.jsonl -o out.jsonl --dry-run")
    assert files() == before
    process.kill()
    process.wait()
    misstep(second)
    assert files() == {"scored.jsonl", "link.jsonl", "out.jsonl"}


@pytest.mark.parametrize("command", WRITERS)
def test_every_output_is_refused_while_another_run_has_it(misstep, command):
    with claimed(Path("out")):
        assert "another run is writing out" in misstep(f"{command} out", 2).stderr
    assert not files()


def test_no_command_that_writes_is_left_out():
    others = get_command(make_app()).commands.keys() - {line.split()[0] for line in WRITERS}
    assert others == {"evaluate", "agreement", "serve"}


def test_the_next_run_removes_what_a_kill_left_half_written(misstep):
    dying = "from misstep.data.outputs import *\nwith atomic_write('o[1].html'): os._exit(1)"
    subprocess.run([sys.executable, "-c", dying])
    assert len(files()) == 1
    misstep("score in.jsonl --report o[1].html")
    assert files() == {"o[1].html"}
