import ast
import subprocess
import sys

import pytest
from hypothesis import given, settings, strategies as st

from misstep.core.trace import ToolCall


def py(code):
    return f"```python\n{code}\n```"


CASES = {
    "names carry over": ([py("x = 1"), py("print(x)")], ".."),
    "undefined name": ([py("x = 1"), py("print(y)")], ".F"),
    "the same name again": ([py("print(y)"), py("z = y + 1")], "FD"),
    "missing import": ([py("print(math.sqrt(2))")], "F"),
    "import added": ([py("print(math.pi)"), "Oops, I forgot:\n" + py("import math")], "C."),
    "misspelt in a function": ([py("def f(total):\n    return totl")], "F"),
    "helper comes later": ([py("def f():\n    return g()"), py("def g():\n    return 1")], ".."),
    "shown before the whole": ([py("n += 1"), py("def f(n):\n    n += 1")], ".."),
    "many unknown names": ([py("total = price * count + tax")], "."),
    "assumed name": (["Assume the list is loaded:\n" + py("print(rows)")], "."),
    "bound in prose": (["Let n = 5.", py("print(n)")], "-."),
    "star import": ([py("from math import *"), py("print(sqrt(2))")], ".."),
    "supplied types": ([py("def f(a: List[int], b: TreeNode):\n    return a")], "."),
    "missing colon": ([py("def f(x)\n    return x")], "F"),
    "unclosed bracket": ([py("print((1 + 2)")], "F"),
    "no indentation": ([py("def f(x):\nreturn x")], "F"),
    "python 2": ([py("print 'a'")], "F"),
    "python 2, as said": (["In Python 2:\n" + py("print 'a'")], "-"),
    "repeated argument": ([py("def f(a, a):\n    return a")], "F"),
    "bad format": ([py("print('%d %d' % (1,))")], "F"),
    "redefined": ([py("def f(x)\n    return x"), py("def f(x):\n    return x")], "C."),
    "something else follows": ([py("def f(x)\n    return x"), py("def g(y):\n    pass")], "F."),
    "fragment": ([py("return x + 1")], "-"),
    "a fragment and a sum": ([py("return x") + "\nSo 2 + 2 = 4."], "."),
    "a fragment and a program": ([py("print(1)") + "\nElsewhere:\n" + py("return x")], "."),
    "a formula": ([py("area = pi * r ** 2"), py("edge = 2 * pi * r")], ".."),
    "a slip after a formula": ([py("area = w * h"), py("half = aera / 2")], ".F"),
    "header": ([py("for row in rows:")], "-"),
    "signature": ([py("def area(w, h) -> int")], "-"),
    "clause": ([py("else:\n    x = 1")], "-"),
    "pseudo-code": ([py("for each item in the list:\n    add it")], "-"),
    "placeholder": ([py("x = <your value>")], "-"),
    "elision": ([py("d = {1: 2, ...}")], "-"),
    "ellipsis body": ([py("def f():\n    ...\n    return result")], "."),
    "magics": ([py("%matplotlib inline\n!pip install x\nx = 1"), py("print(x)")], ".."),
    "diff": ([py("- x = f(\n+ x = g(1)")], "-"),
    "later python": ([py("def f[T](x: T):\n    return x")], "-"),
    "quoted as buggy": (["The buggy line is:\n" + py("if x = 1:\n    pass")], "-"),
    "the fix is wrong too": (["Here is the bug fixed:\n" + py("if x = 1:\n    pass")], "F"),
    "over three steps": ([py("def f(x):"), py("    y = x + 1"), py("    return y")], "..."),
    "a slip in the body": ([py("def f(x):\n    y = x"), py("    return y +* 2")], "-F"),
    "a body not indented": ([py("def f(x):\n    y = x"), py("return y")], ".."),
    "a fence over two steps": (["```python\nimport math", "print(math.pi)\n```"], ".."),
    "a docstring in pieces": ([py('"""Sums.'), py("Usage:"), py('"""\nx = 1')], "..."),
    "exports": ([py("__all__ = []"), py("__all__ += ['f']")], ".."),
    "a second class": ([py("class A:\n    x = 1"), py("class B(A):"), py("    y = 2")], "..."),
    "a list in pieces": ([py("from math import (e,"), py("    pi,"), py(")\nprint(pi)")], "..."),
    "cut off": (["```python\nprint(1 +"], "-"),
    "in a list": (["1. Do:\n   ```python\n   x = 1\n   print(x)\n   ```"], "."),
    "windows line ends": ([py("x = 1\nprint(y)").replace("\n", "\r\n")], "F"),
    "other language": (["```js\nlet x = y;\n```"], "-"),
    "drawing": (["[asy]\nimport graph;\ndraw((0,0)--(1,1));\n[/asy]", "import graph;"], "--"),
    "untagged sum": (["```\nx = y / 90\n```"], "-"),
    "untagged python": (["```\nimport math\nprint(maths.pi)\n```"], "F"),
    "bare": (["import math", "x = math.pi", "print(y)"], "..F"),
    "bare, no colon": (["def f(x)\n    return x"], "F"),
    "ruby": (["def f(x)\n  x\nend"], "-"),
    "among words": (["Define it:\ndef f(x):\n    return y\nThat is all."], "F"),
    "split at two blank lines": ("def f():\n  return g()\n\n\ndef g():\n  return 1", ".."),
    "bare code is not maths": (["import math\nx = 2 + 3\nx = 7\nassert 7 // 2 == 3"], "."),
    "prose": (["import duties are high", "class sizes: 20"], "--"),
    "session": ([">>> Decimal(1)\nDecimal('1')"], "."),
    "too long": ([py("x = 1\n" * 9000)], "L"),
    "deeply nested": ([py("x = " + "(" * 500 + ")" * 500)], "?"),
}


@pytest.mark.parametrize(("steps", "expected"), CASES.values(), ids=CASES)
def test_cases(marks, steps, expected):
    found = marks(steps)
    assert found == expected, found.reasons


def test_evidence_points_at_the_name(marks):
    text = "So:\n" + py("print('é', totl)")
    [step] = marks([text]).steps
    assert step.reason == "the name `totl` is not defined"
    assert text[slice(*step.evidence[0].span)] == "totl"


def test_the_problem_gives_names_and_faulty_code(marks):
    assert marks([py("print(nums)")], "Sum the list nums.") == "."
    assert marks([py("if x = 1:\n    pass")], "Why?\n" + py("if x = 1:\n    pass")) == "-"


def test_an_open_trace_may_still_define_a_helper(marks):
    steps = [py("def f():\n    return g()")]
    assert (marks(steps, is_open=True), marks(steps)) == (".", "F")


def test_a_call_of_a_code_tool_is_left_alone(sandbox):
    from misstep.core.trace import Step, Trace
    from misstep.scorers.checks.code.checker import ProgramChecker

    text = py("1 / 0")
    step = Step(text, calls=(ToolCall("python", "{}", span=(0, len(text))),))
    assert ProgramChecker(sandbox).check(Trace("", (step,), is_agent_run=True)) == [None]


def test_maths_loads_no_other_check():
    program = "import sys, misstep; misstep.score('p', ['1 + 1 = 2']); print(list(sys.modules))"
    loaded = ast.literal_eval(subprocess.check_output([sys.executable, "-c", program], text=True))
    assert "misstep.scorers.checks.code.checker" in loaded
    lazy = ("pyflakes", "z3", "jsonschema", "_script", ".python_cells", ".tools.failures")
    assert [name for name in loaded if name.endswith(lazy)] == []


PIECES = ["```python\n", "```coq\n", "```lean\n", "```output\n", "```", "\n", "\r\n", " ", "    "]
PIECES += [
    "def f(x):",
    "return y",
    ">>> ",
    "print(",
    ")",
    "Theorem t : ",
    "admit.",
    "(*",
    '"',
    "\0",
]
PIECES += ["theorem t : p := by", "sorry", "Qed.", "Output:", ".", "-", "/-", "%x", "é", "\ud800"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(problem=TEXTS, steps=st.lists(TEXTS, min_size=1, max_size=4) | TEXTS)
def test_any_text_gets_verdicts_that_keep_the_contract(marks, problem, steps):
    found = marks(steps, problem)
    assert all(step.evidence for step in found.steps if step.score == 0)
