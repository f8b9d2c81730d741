"""A wheel, and an install from git, do the main job away from the checkout and without torch.

Nothing is fetched: each fresh environment gets links to the core dependencies that are installed
here, and to nothing else, so an import that pyproject.toml does not declare fails.
"""

import base64
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tomllib
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
REPORT = ROOT / "src/misstep/app/report"
JUNK = [".venv/pyvenv.cfg", "out/demo.html", "src/misstep/__pycache__/api.pyc", "a.jsonl.partial"]
ROWS = [
    {"id": "sum", "problem": "14 trays of 6?", "steps": ["14 × 6 = 86"], "answer": "84"},
    {"id": "line", "problem": "Solve 5u - 3 = 12.", "steps": ["5u - 3 = 12", "5u = 9"]},
    {"id": "root", "problem": "p", "steps": [r"\boxed{2\sqrt{2}}"], "answer": r"\sqrt{8}"},
]
# Run under `-I`, so that neither the current folder nor PYTHONPATH supplies the package.
IMPORT_ALL = """
import importlib, json, pkgutil, misstep
lacking = set()
for module in pkgutil.walk_packages(misstep.__path__, "misstep.", onerror=lambda name: None):
    try:
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    except ModuleNotFoundError as error:
        lacking.add(error.name.partition(".")[0])
    except misstep.MisstepError as error:
        assert "pip install" in str(error), error
print(json.dumps(sorted(lacking)))
"""


def run(*command, cwd=None, status=0, **variables):
    env = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "PIP_", "GIT_"))}
    env |= {"PIP_CONFIG_FILE": os.devnull, "GIT_CONFIG_GLOBAL": os.devnull, **variables}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, encoding="utf-8")
    assert done.returncode == status, done.stdout + done.stderr
    return done


def closure(requirements):
    """The installed distributions that `requirements` need, by name."""
    found, seen, waiting = {}, set(), [(Requirement(line), "") for line in requirements]
    while waiting:
        wanted, extra = waiting.pop()
        if wanted.marker and not wanted.marker.evaluate({"extra": extra}):
            continue
        name = canonicalize_name(wanted.name)
        found[name] = metadata.distribution(name)
        for own in {"", *wanted.extras}:
            if (name, own) not in seen:
                seen.add((name, own))
                waiting += [(Requirement(line), own) for line in found[name].requires or ()]
    return found


def link(requirements, folder):
    for distribution in closure(requirements).values():
        for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (folder / name).exists():
                (folder / name).symlink_to(distribution.locate_file(name))


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The tracked files as they are now, in a repository of their own, with leftovers beside."""
    folder = tmp_path_factory.mktemp("repository")
    run("git", "init", "--quiet", folder)
    if (ROOT / ".git").exists():
        listing = ("-c", "safe.directory=*", "ls-files", "-z")
    else:  # an exported tree
        listing = (f"--git-dir={folder}/.git", "ls-files", "-z", "--others", "--exclude-standard")
    for name in run("git", *listing, cwd=ROOT).stdout.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for name in JUNK:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    run("git", "add", "--all", cwd=folder)
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    run("git", *author, "commit", "--quiet", "--message", "Copy", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def tracked(repository):
    return set(run("git", "ls-files", "-z", cwd=repository).stdout.split("\0")) - {""}


@pytest.fixture(scope="module")
def built(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "hatchling", "build", "--directory", folder, cwd=repository)
    return folder


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    """Installs into a fresh environment, and gives its `bin`. Only pip sees the build tools."""
    tools = tmp_path_factory.mktemp("tools")
    link(["pip", *PYPROJECT["build-system"]["requires"]], tools)

    def install(source):
        folder = tmp_path_factory.mktemp("environment")
        venv.create(folder, symlinks=True)
        link(PYPROJECT["project"]["dependencies"], next(folder.glob("lib/*/site-packages")))
        flags = ("--no-index", "--no-build-isolation", "--no-cache-dir", "--no-compile")
        run(folder / "bin/python", "-m", "pip", "install", *flags, source, PYTHONPATH=str(tools))
        return folder / "bin"

    return install


@pytest.fixture(scope="module")
def from_wheel(install, built):
    return install(next(built.glob("*.whl")))


@pytest.fixture(scope="module")
def from_git(install, repository):
    return install(f"git+{repository.as_uri()}")


@pytest.mark.parametrize("way", ["from_wheel", "from_git"])
def test_the_main_job_runs_without_torch(request, way, tmp_path):
    programs = request.getfixturevalue(way)
    code = "import importlib.util as u; print(u.find_spec('torch'), u.find_spec('misstep').origin)"
    torch, origin = run(programs / "python", "-c", code, cwd=tmp_path).stdout.split(maxsplit=1)
    assert torch == "None" and Path(origin).is_relative_to(programs.parent)

    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    command = ("score", "in.jsonl", "-o", "out.jsonl", "--report", "report.html")
    assert "14 × 6 is 84, not 86" in run(programs / "misstep", *command, cwd=tmp_path).stdout
    rows = map(json.loads, (tmp_path / "out.jsonl").read_bytes().splitlines())
    assert [(row["first_error"], row.get("correct")) for row in rows] == [
        (0, False),
        (1, None),
        (None, True),
    ]
    check_page((tmp_path / "report.html").read_text(encoding="utf-8"))


def check_page(page):
    assert "14 × 6 is 84, not 86" in page and page.rstrip().endswith("</html>")
    for name in "assets/page.css", "assets/dom.js", "assets/app.js", "vendor/katex/katex.min.js":
        assert (REPORT / name).read_text(encoding="utf-8") in page, name
    fonts = {base64.b64decode(one) for one in re.findall(r"font/woff2;base64,([^)]+)", page)}
    assert fonts == {file.read_bytes() for file in REPORT.rglob("*.woff2")} and fonts
    assert "url(fonts/" not in page and not re.search(r"<(script|link)[^>]* (src|href)=.http", page)
    scripts = re.findall(r"<script>(.*?)</script>", page, re.DOTALL)
    allowed = re.findall(r"sha256-([\w+/=]+)", page.partition("<title>")[0])
    digests = [base64.b64encode(hashlib.sha256(one.encode()).digest()).decode() for one in scripts]
    assert digests == allowed and allowed


def test_no_module_needs_an_undeclared_package(from_wheel, tmp_path):
    lacking = json.loads(run(from_wheel / "python", "-I", "-c", IMPORT_ALL, cwd=tmp_path).stdout)
    extras = PYPROJECT["project"]["optional-dependencies"]
    optional = {
        Requirement(line).name.replace("-", "_")
        for extra in extras.keys() - {"dev"}
        for line in extras[extra]
    }
    # transformers brings the first three, and only verl loads the plugin that needs the rest.
    brought = {
        "huggingface_hub",
        "safetensors",
        "tokenizers",
        "tensordict",
        "transfer_queue",
        "verl",
    }
    assert "torch" in lacking and set(lacking) <= optional | brought


def test_a_missing_extra_is_named_by_its_packages(from_wheel, tmp_path):
    (tmp_path / "in.jsonl").write_text(json.dumps(ROWS[0]))
    command = (from_wheel / "misstep", "score", "in.jsonl", "--scorer", "prm:any")
    said = run(*command, cwd=tmp_path, status=2).stderr.partition("needs torch, transformers: ")[2]
    words = shlex.split(said)
    assert words[:5] == ["uv", "pip", "install", "--python", str(from_wheel / "python")]  # no pip
    declared = PYPROJECT["project"]["optional-dependencies"]["torch"]
    assert set(map(Requirement, words[5:])) == set(map(Requirement, declared))


def test_the_wheel_holds_the_whole_package_and_no_more(built, tracked):
    with zipfile.ZipFile(next(built.glob("*.whl"))) as wheel:
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert names == {name.removeprefix("src/") for name in tracked if name.startswith("src/")}
    assert {"misstep/py.typed", "misstep/training/annotation/schema.sql"} <= names


def test_the_sdist_holds_the_sources_and_no_leftovers(built, tracked):
    with tarfile.open(next(built.glob("*.tar.gz"))) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert names - tracked == {"PKG-INFO"} and not names & set(JUNK)
    needed = {name for name in tracked if name.startswith(("src/", "tests/"))}
    assert needed | {"pyproject.toml", "README.md", "LICENSE"} <= names
