"""`--help` is complete, its examples parse, and a flag has one shape wherever it appears."""

import re
import shlex
from collections import defaultdict

import pytest
from typer.main import get_command

from misstep.app.cli.app import make_app

COMMANDS = get_command(make_app()).commands


def example(shown):
    [line] = re.findall(r"^Example: (.*)$", shown, re.MULTILINE)
    return shlex.split(line)


def parse(line):
    name, *words = shlex.split(line)
    return COMMANDS[name].make_context(name, words).params


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_the_example_is_on_one_line_and_parses(misstep, name):
    program, *words = example(misstep(f"{name} --help").stdout)
    assert (program, words[0]) == ("misstep", name or "score")
    assert parse(shlex.join(words))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_argument_and_flag_is_explained(misstep, name):
    shown = misstep(f"{name} -h").stdout
    assert f"\n  {name} " in misstep("--help").stdout
    for each in COMMANDS[name].params:
        assert each.help and each.help.endswith("."), each.name
        is_flag = each.param_type_name == "option"
        assert each.metavar or (is_flag and each.is_flag), each.name
        assert (each.opts[-1] if is_flag else each.metavar) in shown


def test_a_switch_is_shown_without_a_value(misstep):
    shown = misstep("score --help").stdout
    assert re.search(r"--resume +Go on", shown)
    assert re.search(r"--limit N +Take", shown)


def test_a_flag_takes_the_same_in_every_command():
    shapes = defaultdict(set)
    for command in COMMANDS.values():
        for each in command.params:
            if each.param_type_name == "option":
                value = None if "-o" in each.opts else each.metavar  # outputs are named by kind
                for flag in each.opts:
                    shapes[flag].add((each.is_flag, each.multiple, value))
    # `credit` needs a model's weights, where `search` also takes a server or a function.
    # `report --report` is another name for its `-o`.
    assert {flag for flag, seen in shapes.items() if len(seen) > 1} == {"--policy", "--report"}
    assert all(
        each.opts[:2] == ["-o", "--output"]
        for command in COMMANDS.values()
        for each in command.params
        if "-o" in each.opts
    )


@pytest.mark.parametrize("flag", ["--updates", "--max-steps"])
def test_training_counts_updates_under_either_name(flag):
    assert parse(f"train in.jsonl --base m -o out {flag} 7")["updates"] == 7
