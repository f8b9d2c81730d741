import shlex
import sys
from importlib import metadata

from misstep.core.errors import install_command


def test_the_command_names_this_python_and_only_the_packages_of_the_extra(monkeypatch):
    declared = ["rich>=13", "a<2,>=1; extra == 'x'", 'b[c] ; extra == "x"', "d; extra == 'xy'"]
    monkeypatch.setattr(metadata, "requires", lambda name: declared)
    words = shlex.split(install_command("x"))
    assert words == [sys.executable, "-m", "pip", "install", "a<2,>=1", "b[c]"]


def test_a_source_tree_that_is_not_installed_is_pointed_to(monkeypatch):
    def absent(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "requires", absent)
    assert install_command("x").endswith("pip install '.[x]' in a clone of Misstep")
