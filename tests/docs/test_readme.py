"""The README's first example, and the example files, are what they are said to be."""

import re
import runpy
import shlex
import subprocess
import sys


def test_the_python_example_runs_as_a_plain_script(pages, tmp_path):
    script = tmp_path / "example.py"
    script.write_text(pages["README.md"].code("python")[0], encoding="utf-8")
    assert subprocess.run([sys.executable, script], check=False).returncode == 0


def test_the_demo_prints_what_is_shown(pages, root, tmp_path):
    [demo] = re.findall(r"^\t\$\(BIN\)/misstep (.*)", (root / "Makefile").read_text(), re.M)
    (tmp_path / "examples").symlink_to(root / "examples")
    (tmp_path / "out").mkdir()
    command = [sys.executable, "-m", "misstep", *shlex.split(demo)]
    printed = subprocess.check_output(command, encoding="utf-8", cwd=tmp_path)
    assert printed.startswith(pages["README.md"].code("text")[0])
    assert "14 × 6 is 84, not 86" in (tmp_path / "out/demo.html").read_text(encoding="utf-8")


def test_the_generated_examples_are_those_of_their_script(root, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(root / "examples")
    runpy.run_path(str(root / "examples/generate.py"))["main"](tmp_path)
    made = list(tmp_path.iterdir())
    assert len(made) == 5
    for file in made:
        assert file.read_text("utf-8") == (root / "examples" / file.name).read_text("utf-8")
