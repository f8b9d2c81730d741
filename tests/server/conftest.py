"""A real `misstep serve` on a free port of loopback."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

# A step that names a file waits until it exists, so that tests need no clock.
SCORERS = """
import os, pathlib, time
import misstep

def gated(problem, steps):
    if steps[0] == "fail":
        raise ValueError("no")
    if steps[0] == "die":
        os._exit(7)
    if steps[0].startswith("wait for "):
        pathlib.Path("waiting").touch()
        while not os.path.exists(steps[0][9:]):
            time.sleep(0.01)
    return [0.75] * len(steps)

class Batched:
    info = misstep.ScorerInfo("batched", range=(0, 100))

    def score(self, traces):
        for trace in traces:
            gated("", [step.text for step in trace.steps])
        return [[misstep.Verdict(len(traces))] * len(trace.steps) for trace in traces]
"""


@contextmanager
def serving(folder, *flags, key=""):
    (folder / "own.py").write_text(SCORERS)
    command = [sys.executable, "-m", "misstep", "serve", "--port", "0", *flags]
    env = os.environ | {"MISSTEP_API_KEY": key}
    with subprocess.Popen(
        command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = re.search(r"http://[\d.:]+", server.stdout.readline())[0]
            with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
                client.process, client.url = server, url
                yield client
        finally:
            server.kill()


@pytest.fixture(scope="module")
def checks(tmp_path_factory):
    flags = "--max-body-mb 1 --queue 20 --threshold 0.25 --workers 2"
    with serving(tmp_path_factory.mktemp("server"), *flags.split()) as client:
        yield client


@pytest.fixture
def serve(tmp_path):
    return lambda *flags, **named: serving(tmp_path, *flags, **named)
