"""The sandbox's walls, tried against files and a server that these tests set up."""

import os
import shutil
import socket

import pytest

from misstep import MisstepError
from misstep.core.processes.sandbox import Extras, Limits, Outcome, Sandbox, Stopped


@pytest.fixture(scope="module")
def sandbox():
    if shutil.which("bwrap") is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("bubblewrap is missing: sudo apt-get install bubblewrap")
    return Sandbox(Limits(cpu_seconds=1, memory_mb=256, scratch_mb=1, output_bytes=2000))


def test_gives_output_errors_and_status(sandbox):
    assert sandbox.run_python("import mpmath; print('14 × 6 =', 14 * 6)") == Outcome(
        "14 × 6 = 84\n", 0
    )
    failed = sandbox.run_python("print(1); 1 / 0")
    assert failed.status == 1
    assert failed.output.startswith("1\n") and "ZeroDivisionError" in failed.output
    assert sandbox.run(["cat"], stdin="text") == Outcome("text", 0)


def test_cannot_reach_a_server(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        outcome = sandbox.run_python(
            f"import socket; socket.create_connection({server.getsockname()}, 5)"
        )
        assert "ConnectionRefusedError" in outcome.output
        with pytest.raises(BlockingIOError):
            server.accept()


def test_sees_no_files_and_no_keys(sandbox, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("MADE_UP_KEY", "made-up")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes").write_text("private")
    outcome = sandbox.run_python(
        f"import os; print([os.path.exists(p) for p in ('notes', {str(tmp_path)!r}, {__file__!r})],"
        "'MADE_UP_KEY' in os.environ)"
    )
    assert outcome.output == "[False, False, False] False\n"


def test_writes_only_to_a_scratch_folder_that_is_small_and_thrown_away(sandbox, tmp_path):
    assert sandbox.run_python("open('a', 'w').write('x'); print(open('a').read())").output == "x\n"
    assert sandbox.run_python("import os; print(os.path.exists('a'))").output == "False\n"
    target = tmp_path / "written"
    sandbox.run_python(f"import os; os.makedirs({str(tmp_path)!r}); open({str(target)!r}, 'w')")
    assert not target.exists()
    listing = "import os; print([d for d in os.listdir('/') if os.access('/' + d, os.W_OK)])"
    assert sandbox.run_python(listing).output == "['tmp']\n"
    filling = "for n in range(20):\n with open(str(n), 'wb') as f: f.write(bytes(200_000))"
    assert "No space left" in sandbox.run_python(filling).output


def test_limits_time(sandbox):
    assert sandbox.run_python("while True: pass").stopped == "time"
    assert Sandbox(Limits(wall_seconds=0.3)).run(["sleep", "20"]).stopped == "time"


def test_limits_memory_output_and_processes(sandbox):
    assert "MemoryError" in sandbox.run_python("bytearray(400 << 20)").output
    assert sandbox.run_python("while True: print('x' * 99)") == Outcome(
        ("x" * 99 + "\n") * 20, None, "output"
    )
    many = sandbox.run_python(
        "import subprocess\nfor _ in range(20): subprocess.Popen(['sleep', '100'])"
    )
    assert "BlockingIOError" in many.output
    assert many.stopped is None  # the sleepers held the output open, so they went with the program


def test_a_dialogue_keeps_state_until_the_program_ends(sandbox):
    with sandbox.talk(["sh"]) as shell:
        assert shell.ask("n=41; echo set.\n", ".\n") == "set"
        assert shell.ask("echo $((n + 1)).\n", ".\n") == "42"
        with pytest.raises(Stopped) as stop:
            shell.ask("exit 3\n", ".\n")
    assert stop.value.outcome.status == 3


def test_a_program_that_reads_no_request_is_stopped(sandbox):
    limits = Limits(wall_seconds=0.3)
    with sandbox.talk(["sleep", "20"], limits=limits) as deaf, pytest.raises(Stopped) as stop:
        deaf.ask("x" * 5_000_000, "\n")
    assert stop.value.outcome.stopped == "time"


def test_an_extra_folder_is_read_only(sandbox, tmp_path):
    tmp_path.chmod(0o777)
    (tmp_path / "library").write_text("shown")
    extras = Extras([str(tmp_path)], {"AT": str(tmp_path)})
    outcome = sandbox.run(["sh", "-c", "cat $AT/library; touch $AT/new"], extras=extras)
    assert outcome.output.startswith("shown") and "Read-only" in outcome.output


def test_refuses_without_a_working_sandbox(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MisstepError, match="apt-get install bubblewrap"):
        Sandbox()
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no namespaces' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    with pytest.raises(MisstepError, match=r"does not work here \(bwrap: no namespaces"):
        Sandbox()
