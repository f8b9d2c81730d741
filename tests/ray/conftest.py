"""Ray runs only in a network namespace with nothing but loopback, and so does each command."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

NO_LOOK_UPS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_USAGE_DISABLED": "1",
    "RAY_DATA_USAGE_CLUSTER_METRICS_DISABLED": "1",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "HF_HUB_OFFLINE": "1",
}
IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0
UNSHARE = ["unshare", "--net", *([] if IS_ROOT else ["--map-root-user"])]


def can_isolate():
    try:
        return subprocess.run([*UNSHARE, "ip", "link"], capture_output=True).returncode == 0
    except OSError:
        return False


@pytest.fixture(scope="module")
def on_ray():
    """Runs a command with `--ray`, and checks its status."""
    if not can_isolate():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs unshare, ip and namespaces")
    with tempfile.TemporaryDirectory() as home:  # a short path, for Ray's sockets
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # so it asks no cloud what it is
        environment = os.environ | NO_LOOK_UPS | {"HOME": home}
        command = [*UNSHARE, sys.executable, Path(__file__).with_name("head.py")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=environment, cwd=home, **pipes) as head:
            address = head.stdout.readline().strip()
            assert address, "the cluster did not start"
            enter = ["nsenter", f"--target={head.pid}", "--net"]
            enter += [] if IS_ROOT else ["--user", "--preserve-credentials"]

            def run(line, status=0):
                misstep = [sys.executable, "-m", "misstep", *shlex.split(line), "--ray", address]
                result = subprocess.run(
                    [*enter, *misstep], env=environment, capture_output=True, text=True, timeout=300
                )
                assert result.returncode == status, result.stderr
                return result

            yield run
