"""What only a real process shows: kills, pipes, terminals and imports."""

import os
import pty
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

MISSTEP = [sys.executable, "-m", "misstep"]
SCORE = "score long.jsonl -o out.jsonl --scorer py:mortal:f"
MORTAL = """
import os, signal

def f(problem, steps):
    if problem == "70" and "DIE_OF" in os.environ:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.raise_signal(int(os.environ["DIE_OF"]))
    return [int(problem) % 10 / 10] * len(steps)
"""


def run(command, env=None, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    done = subprocess.run([*MISSTEP, *command.split()], env=os.environ | (env or {}), **options)
    assert b"Traceback" not in (done.stderr or b"")
    return done


@pytest.fixture(autouse=True)
def long_input(folder, write):
    rows = [{"id": n, "problem": str(n), "steps": [f"{n} × 2 = 1"]} for n in range(100)]
    write("long.jsonl", [*rows[:5], {"id": "bad"}, *rows[5:]])
    Path("mortal.py").write_text(MORTAL)


@pytest.mark.parametrize(("cause", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_resume_equals_an_unbroken_run(misstep, cause, status):
    unbroken = misstep(SCORE, 1)
    expected = Path("out.jsonl").read_bytes()
    Path("out.jsonl").write_text("precious")
    assert run(SCORE, {"DIE_OF": str(int(cause))}).returncode == status
    assert Path("out.jsonl").read_text() == "precious"
    assert Path("out.jsonl.partial").read_bytes().count(b"\n") == 71

    assert "another threshold" in misstep(f"{SCORE} --resume --threshold 0.2", 2).stderr
    assert "another scorer" in misstep(f"{SCORE} --resume --scorer checks", 2).stderr
    for name, what in [("long.jsonl", "input"), ("mortal.py", "scorer")]:
        original = Path(name).read_bytes()
        Path(name).write_bytes(original + b"\n")
        assert f"another {what}" in misstep(f"{SCORE} --resume", 2).stderr
        Path(name).write_bytes(original)

    resumed = misstep(f"{SCORE} --resume", 1)
    assert (resumed.stdout, resumed.stderr) == (unbroken.stdout, unbroken.stderr)
    assert Path("out.jsonl").read_bytes() == expected


def test_piped_input_is_compared_row_by_row_on_resuming(misstep, read):
    command, data = SCORE.replace("long.jsonl", "-"), Path("long.jsonl").read_bytes()
    run(command, {"DIE_OF": "9"}, input=data)
    other = data.replace(b'"problem": "2"', b'"problem": "22"')
    assert "row 3 came from another input" in misstep(f"{command} --resume", 2, other).stderr
    misstep(f"{command} --resume", 1, data)
    assert len(read("out.jsonl")) == 101


def test_a_partial_file_without_its_settings_is_checked_row_by_row(misstep):
    misstep(SCORE, 1)
    whole = Path("out.jsonl").read_bytes()
    marked = whole.replace(b"no fault found", b"not scored again", 1)
    Path("out.jsonl.partial").write_bytes(marked[: len(whole) // 2])
    assert "row 1 came from" in misstep(f"{SCORE} --resume --aggregate mean", 2).stderr
    misstep(f"{SCORE} --resume", 1)
    assert Path("out.jsonl").read_bytes() == marked != whole


def test_a_full_disk_is_a_clear_error_and_the_run_can_resume(misstep, read):
    done = run(SCORE, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9_000, 9_000)))
    assert done.returncode == 2
    assert b"cannot write out.jsonl.partial" in done.stderr
    misstep(f"{SCORE} --resume", 1)
    assert len(read("out.jsonl")) == 101


def test_will_not_write_over_the_file_on_standard_input():
    with Path("in.jsonl").open("rb") as source:
        assert b"write over" in run("score - -o in.jsonl", stdin=source).stderr


@pytest.mark.parametrize(("flags", "status"), [("", 141), ("-o -", 141), ("-o out.jsonl", 0)])
def test_a_closed_pipe_is_quiet_and_stops_only_a_run_that_saves_nothing(flags, status):
    reader, writer = os.pipe()
    os.close(reader)
    done = run(f"score in.jsonl {flags}", stdout=writer)
    os.close(writer)
    [said] = done.stderr.splitlines()
    assert (done.returncode, said.startswith(b"Reading in.jsonl: ")) == (status, True)
    assert Path("out.jsonl").exists() == (status == 0)


def test_an_ascii_terminal():
    done = run("score in.jsonl", {"PYTHONIOENCODING": "ascii"})
    assert b"a  step 2: 14 x 6 is 84, not 86" in done.stdout


def test_progress_shows_on_a_terminal_and_stays_out_of_the_results():
    Path("slow.py").write_text("import time\ndef f(p, s): time.sleep(0.4); return [0] * len(s)")
    screen, terminal = pty.openpty()
    done = run("score in.jsonl --scorer py:slow:f", {"TERM": "xterm"}, stderr=terminal)
    os.write(terminal, b".")  # so that the read cannot block
    assert b"3 rows in" in os.read(screen, 65_536)
    assert done.stdout.count(b"step 1:") == 3
    assert b"rows in" not in done.stdout
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize("command", ["--help", "score --help"])
def test_help_loads_nothing_heavy(command):
    lines = run(command, {"PYTHONPROFILEIMPORTTIME": "1"}).stderr.decode().splitlines()
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}
    assert "typer" in loaded
    assert not loaded & {"sympy", "torch", "numpy", "pyarrow", "math_verify"}
