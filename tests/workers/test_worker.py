import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from misstep import MisstepError
from misstep.core.processes.worker import CallStopped, Worker


def test_a_call_that_holds_the_interpreter_is_killed_and_the_next_one_works():
    worker = Worker("builtins:pow", cpu_seconds=0.2)
    with pytest.raises(CallStopped):
        worker.call(9, 9**9)
    assert worker.call(2, 5) == 32
    worker.close()


def test_waiting_does_not_use_up_the_limit():
    worker = Worker("time:sleep", cpu_seconds=0.3)
    assert worker.call(0.4) is None
    worker.close()


def test_outlives_the_thread_that_started_it_and_is_replaced_when_killed():
    worker, seen = Worker("os:getpid", cpu_seconds=5), []
    thread = threading.Thread(target=lambda: seen.append(worker.call()))
    thread.start()
    thread.join()
    assert worker.call() == seen[0]
    os.kill(seen[0], signal.SIGKILL)
    assert worker.call() != seen[0]
    worker.close()


def test_what_the_function_prints_is_not_a_reply():
    worker = Worker("builtins:print", cpu_seconds=5)
    assert worker.call('{"value": 1}') is None
    worker.close()


@pytest.mark.parametrize(
    ("target", "message"), [("absent:f", "cannot start.*absent"), ("math:sqrt", "ValueError")]
)
def test_a_failure_is_an_error_and_not_a_timeout(target, message):
    worker = Worker(target, cpu_seconds=5)
    with pytest.raises(MisstepError, match=message) as caught:
        worker.call(-1)
    assert not isinstance(caught.value, CallStopped)
    worker.close()


def _running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def _eventually(condition):
    for _ in range(1_000):
        if condition():
            return True
        time.sleep(0.02)
    return False


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_busy_worker_dies_with_its_parent(tmp_path):
    (tmp_path / "busy.py").write_text(
        "import os, pathlib\n"
        "def spin(path):\n"
        "    pathlib.Path(path).write_text(str(os.getpid()))\n"
        "    return 9 ** 9 ** int('9')\n"
    )
    marker, script = tmp_path / "pid", tmp_path / "unguarded.py"
    script.write_text(
        "from misstep.core.processes.worker import Worker\n"
        f"Worker('busy:spin', cpu_seconds=60).call({str(marker)!r})\n"
    )
    with subprocess.Popen([sys.executable, script]) as parent:
        started = _eventually(lambda: marker.exists() and marker.read_text())
        parent.kill()
    assert started
    assert _eventually(lambda: not _running(marker.read_text()))
