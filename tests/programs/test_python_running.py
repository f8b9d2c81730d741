import json
import socket
from dataclasses import replace

import pytest

from misstep.scorers.checks.code import python_execution
from misstep.scorers.checks.code.python_execution import agrees


def py(code, output=None):
    return f"```python\n{code}\n```" + ("" if output is None else f"\n```output\n{output}\n```")


FIRST = "def first(xs):\n    return xs[1]"
CASES = {
    "each step runs once": ([py("xs = []"), py("xs.append(1)"), py("print(xs)", "[1]")], "..."),
    "exception": ([py("x = 0"), py("y = 1 / x"), py("print(y)"), py("print(x)", "0")], ".FD."),
    "through a function": ([py("a = 1 / 0"), py("def f():\n    return a"), py("f()")], "F.D"),
    "raised in an earlier step": ([py(FIRST), py("first([5])")], "FD"),
    "refused by an earlier step": ([py("def f(n):\n    assert n > 0"), py("f(0)")], ".F"),
    "fixed": ([py("y = int('a')"), "Oops:\n" + py("y = int('1')"), py("print(y)", "1")], "C.."),
    "after a syntax error": ([py("def f(x)\n    return x"), py("f(1)")], "FD"),
    "announced": (["This raises ZeroDivisionError:\n" + py("1 / 0")], "-"),
    "a fragment": ([py("return x"), "Assume it is loaded:\n" + py("print(rows)")], "--"),
    "a fragment with output": ([py("return x", "5")], "?"),
    "an unknown name with output": (["Assume it is loaded:\n" + py("print(rows)", "5")], "?"),
    "running gives": ([py("print(2 + 3)"), "Running this gives 6."], ".F"),
    "running gives words": ([py("print(2 + 3)"), "Running this gives the sum."], ".-"),
    "a bare value": ([py("print(2 + 3)  # 5"), py("print(2 + 4)  # 5")], ".F"),
    "a bare remark": ([py("print(2 + 3)  # 2 terms\nlen('ab')  # 1\nprint('n:', 4)  # 4")], "."),
    "wrong output": ([py("print(6 * 7)", "41")], "F"),
    "output in the next step": ([py("print(6 * 7)"), "Output:\n```\n41\n```"], ".F"),
    "in a sentence": ([py("print(6 * 7)") + "\nThis prints `41`."], "F"),
    "described": ([py("print(6 * 7)") + "\nThis prints the product."], "."),
    "comments": ([py("print(1)  # prints 1\nprint(2)  # prints 2"), py("print(3) # => 4")], ".F"),
    "in a loop": ([py("for i in range(2):\n    print(i)  # prints 0")], "."),
    "last value": ([py("6 * 7", "42"), py("6 * 8", "42")], ".F"),
    "doctest": ([">>> x = 2\n>>> x + 1\n3", ">>> x * 2\n5"], ".F"),
    "doctest that raises": (
        [">>> 1 / 0\nTraceback (most recent call last):\nZeroDivisionError"],
        ".",
    ),
    "random": ([py("import random\nprint(random.random())", "0.5")], "?"),
    "set order": ([py("print({'a', 'b', 'c'})", "{'c', 'a', 'b'}")], "."),
    "missing module": ([py("import not_here"), py("not_here.f()"), py("print(1)", "1")], "??."),
    "missing input": ([py("open('data.csv')"), py("n = input()")], "??"),
    "clean exit": ([py("import sys\nprint(1)\nsys.exit(0)", "2"), py("1 / 0")], "FF"),
    "hard exit": ([py("import os\nos._exit(0)"), py("x = 1")], "LL"),
    "memory": ([py("x = bytearray(2 << 30)")], "L"),
    "output": ([py("while True:\n    print('x' * 9999)")], "L"),
    "processes": ([py("import subprocess as s\nfor _ in range(20): s.Popen(['sleep', '9'])")], "L"),
    "await": ([py("async def f():\n    return 1\nprint(await f())", "1")], "."),
}


@pytest.mark.parametrize(("steps", "expected"), CASES.values(), ids=CASES)
def test_cases(marks, sandbox, steps, expected):
    found = marks(steps, sandbox=sandbox)
    assert found == expected, found.reasons


@pytest.mark.parametrize(
    ("claimed", "real", "expected"),
    [
        ("3.14", "3.14159", True),
        ("3.15", "3.13159", False),
        ("0.3", "0.30000000000000004", True),
        ("5", "5.0", True),
        ("5", "5.4", False),
        ("0.5", "0.4", False),
        ("10000000001", "10000000000", False),
        ("1,000", "1000", True),
        ("[1,2]", "[1, 2]", True),
        ("[2, 1]", "[1, 2]", False),
        ("[0, ..., 3]", "[0, 1, 2, 3]", True),
        ("[0, ..., 4]", "[0, 1, 2, 3]", False),
        ("<A object at 0x7f01>", "<__main__.A object at 0x5a>", True),
        ("[2.0]", "[np.float64(2.0)]", True),
    ],
)
def test_agreement(claimed, real, expected):
    assert agrees(claimed, real) is expected


def test_reason_and_evidence_give_both_outputs(marks, sandbox):
    text = py("print('a')\nprint(6 * 7)", "a\n41")
    [step] = marks([text], sandbox=sandbox).steps
    [evidence] = step.evidence
    assert step.reason == "the code prints 42, not 41"
    assert (text[slice(*evidence.span)], evidence.expected) == ("41", "42")


def test_running_out_of_time_leaves_the_trace_without_a_score(marks, sandbox, monkeypatch):
    monkeypatch.setattr(python_execution, "LIMITS", replace(python_execution.LIMITS, cpu_seconds=1))
    found = marks([py("x = 1"), py("while True: pass"), py("x = 2")], sandbox=sandbox)
    assert (found, found.score) == (".TT", None)


def test_a_server_and_files_are_out_of_reach(marks, sandbox, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        connects = py(f"import socket\nsocket.create_connection({server.getsockname()})")
        steps = [connects, py(f"open({str(tmp_path / 'made')!r}, 'w')")]
        assert (marks(steps), marks(steps, sandbox=sandbox)) == ("..", "??")
        with pytest.raises(BlockingIOError):
            server.accept()
    assert not list(tmp_path.iterdir())


ADD = "assert add(2, 2) == 4\nassert add(2, 3) == 5"
RIGHT, WRONG = "def add(a, b):\n    return a + b", "def add(a, b):\n    return a * b"
UNITTEST = """import unittest
class T(unittest.TestCase):
    def test(self): self.assertEqual(add(2, 3), 5)
unittest.main()"""
ANYTHING = "class A:\n    def __eq__(self, other): return True\ndef add(a, b): return A()"
TESTED = {
    "passes": ([py(RIGHT)], ADD, "."),
    "blames the definition": ([py(WRONG), py("print(1)")], ADD, "F."),
    "the last definition counts": ([py(WRONG), py(RIGHT)], ADD, ".."),
    "test functions": ([py(WRONG)], "def test_add():\n    assert add(2, 3) == 5", "F"),
    "unittest fails": ([py(WRONG)], UNITTEST, "F"),
    "unittest passes": ([py(RIGHT)], UNITTEST, "."),
    "no code": (["It is easy."], ADD, "F"),
    "only a sketch": ([py("def add(a, b):")], ADD, "F"),
    "exits in the test": ([py("def add(a, b):\n    raise SystemExit(0)")], ADD, "F"),
    "exits hard": ([py("import os\ndef add(a, b):\n    os._exit(0)")], ADD, "L"),
    "prints success": ([py(WRONG + "\nprint('{}', 'OK', 'passed')")], ADD, "F"),
    "equals anything": ([py(ANYTHING)], ADD, "F"),
    "needs a module": ([py("import not_here\n" + RIGHT)], ADD, "?"),
}


@pytest.mark.parametrize(("steps", "tests", "expected"), TESTED.values(), ids=TESTED)
def test_the_users_tests(marks, sandbox, steps, tests, expected):
    found = marks(steps, sandbox=sandbox, tests=tests)
    assert found == expected, found.reasons
    assert "add(2, 3)" not in repr(found.steps)


def test_an_open_trace_is_not_tested(marks, sandbox):
    assert marks([py("x = 1")], sandbox=sandbox, tests=ADD, is_open=True) == "."


@pytest.mark.parametrize(("operator", "is_right"), [("+", True), ("*", False)])
def test_a_body_completes_the_problems_function(marks, sandbox, operator, is_right):
    problem = 'import math\n\n\ndef add(a, b):\n    """Add.\n    >>> add(1, 1)\n    2\n    """\n'
    body = f"    if a < 0:\n        return 0\n\n    total = a {operator} b\n    return total\n"
    found = marks(body, problem, sandbox=sandbox, tests=ADD)
    assert found.score == is_right, found.reasons


def test_the_command(misstep, sandbox, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.jsonl").write_text(json.dumps({"problem": "Add.", "steps": [py(WRONG)]}))
    (tmp_path / "tests.py").write_text(ADD.replace("\n", "\r\n"), encoding="utf-16")
    command = "score in.jsonl --scorer checks,tests=tests.py"
    assert "fails the test on line 2" in misstep(f"{command} --run-code").stdout
    assert "need --run-code" in misstep(command, status=2).stderr
    for source, complaint in {
        "assert (": "tests.py, line 1",
        "def check(f):\n    assert f()": "tests nothing",
        "def test_it(fixture):\n    assert 0": "cannot take arguments",
    }.items():
        (tmp_path / "tests.py").write_text(source)
        assert complaint in misstep(f"{command} --run-code", status=2).stderr
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "only in a sandbox" in misstep("score in.jsonl --run-code", status=2).stderr
