"""What import-linter cannot see: front doors, and that only `app` talks to the user."""

import ast
import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "src/misstep"
DOORS = [".".join(stub.parent.relative_to(SOURCE.parent).parts) for stub in SOURCE.rglob("*.pyi")]
TREES = {
    file.relative_to(SOURCE): ast.parse(file.read_text("utf-8")) for file in SOURCE.rglob("*.py")
}
BELOW_APP = {file: tree for file, tree in TREES.items() if file.parts[0] != "app"}
# Flags of other programs, and the reasons of verdicts, which are stored data.
SPELLS_FLAGS = {
    "core/errors.py",
    "core/processes/sandbox.py",
    "scorers/checks/code/coq_checker.py",
    "scorers/checks/code/lean_checker.py",
    "scorers/checks/code/python_static.py",
    "training/prm/folder.py",  # the model card's example
}


def nodes(trees, kind):
    return [
        (f, one) for f, tree in trees.items() for one in ast.walk(tree) if isinstance(one, kind)
    ]


def test_a_package_is_entered_through_a_front_door():
    past_a_door = [
        f"{file}:{node.lineno} {node.module}"
        for file, node in nodes(TREES, ast.ImportFrom)
        if node.module.startswith("misstep.")
        and len(file.parts) > 1
        and node.module != "misstep.doors"
        if node.module.split(".")[1] != file.parts[0] and node.module not in DOORS
    ]
    assert not past_a_door


@pytest.mark.parametrize("door", sorted(DOORS))
def test_every_name_at_a_door_exists(door):
    package = importlib.import_module(door)
    assert dir(package)
    assert [name for name in dir(package) if not hasattr(package, name)] == []


def test_doors_stay_lazy_where_other_libraries_are_told_to_be_eager():
    program = "import os, sys, misstep; misstep.score('', '1 + 1 = 2'); "
    program += "print(os.environ['EAGER_IMPORT'], 'torch' in sys.modules)"
    env = os.environ | {"EAGER_IMPORT": "1"}
    assert subprocess.check_output([sys.executable, "-c", program], env=env).split() == [
        b"1",
        b"False",
    ]


def test_nothing_below_app_prints():
    names = [(f, node.id) for f, node in nodes(BELOW_APP, ast.Name)]
    assert [file for file, name in names if name == "print"] == []


def test_nothing_below_app_spells_a_flag():
    docstrings = {id(node.value) for _, node in nodes(BELOW_APP, ast.Expr)}
    spelt = {
        file.as_posix()
        for file, node in nodes(BELOW_APP, ast.Constant)
        if id(node) not in docstrings and isinstance(node.value, str)
        if re.search(r"(?<![\w!-])--[a-z]{2}", node.value)
    }
    assert spelt == SPELLS_FLAGS
