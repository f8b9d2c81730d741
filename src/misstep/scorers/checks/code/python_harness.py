"""The program that runs cells inside the sandbox. It is sent as text, and imports nothing of ours.

Each request is a line of JSON. The answer follows what the cell printed, between two copies of a
word that is new for each request, so that printing cannot pass for an answer.
"""

import ast
import inspect
import io
import json
import os
import random
import sys
import traceback
import types
from typing import Any

TESTS = "<tests>"
_KEPT = 4000
_LACKS: dict[str, tuple[type[BaseException], ...]] = {
    "module": (ModuleNotFoundError,),
    "input": (EOFError,),
    "memory": (MemoryError,),
    "processes": (BlockingIOError,),
    "file": (FileNotFoundError, PermissionError),
    "network": (ConnectionError, TimeoutError),
}
_LACKS_BY_MESSAGE = {
    "can't start new thread": "processes",
    "No space left": "space",
    "File too large": "space",
    "Too many open files": "space",
    "Read-only file system": "file",
    "Network is unreachable": "network",
    "name resolution": "network",
    "Name or service not known": "network",
    "failed to map segment": "memory",
    "Cannot allocate memory": "memory",
}


class Output(io.TextIOWrapper):
    """Standard output, which notes what is printed under the lines that carry a claim."""

    name_of_cell = ""
    printed: dict[int, str]

    def write(self, text: str) -> int:
        frame: types.FrameType | None = sys._getframe(1) if self.printed else None
        while frame is not None:
            if frame.f_code.co_filename == self.name_of_cell and frame.f_lineno in self.printed:
                self.printed[frame.f_lineno] = (self.printed[frame.f_lineno] + text)[:_KEPT]
            frame = frame.f_back
        return super().write(text)


class StrictEquality(ast.NodeTransformer):
    """Makes the tests' `==` refuse an object that claims to equal everything."""

    def visit_Compare(self, node: ast.Compare) -> ast.Compare:
        self.generic_visit(node)
        if all(isinstance(operator, ast.Eq | ast.NotEq) for operator in node.ops):
            node.left = ast.Call(ast.Name("__discerned__", ast.Load()), [node.left], [])
            node.comparators = [
                ast.Call(ast.Name("__discerned__", ast.Load()), [side], [])
                for side in node.comparators
            ]
        return node


def discerned(value: Any, depth: int = 0) -> Any:
    if type(value) in (list, tuple, dict) and depth < 4:
        for part in value.values() if isinstance(value, dict) else value:
            discerned(part, depth + 1)
    elif type(value).__module__ in ("__main__", "unittest.mock"):
        try:
            equals_anything = bool(value == object())
        except Exception:
            equals_anything = False
        assert not equals_anything
    return value


def evaluate(tree: ast.Module | ast.Expression, name: str, space: dict[str, Any]) -> Any:
    mode = "exec" if isinstance(tree, ast.Module) else "eval"
    code = compile(tree, name, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    value = eval(code, space)  # noqa: S307
    if code.co_flags & inspect.CO_COROUTINE:
        import asyncio

        return asyncio.run(value)
    return value


def run_cell(source: str, name: str, space: dict[str, Any], shows_value: bool) -> list[str]:
    """The value of a last expression, as a prompt would show it and as `print` would."""
    tree = ast.parse(source, name)
    last = tree.body[-1] if tree.body and shows_value else None
    if not isinstance(last, ast.Expr):
        evaluate(tree, name, space)
        return []
    evaluate(ast.Module(tree.body[:-1], []), name, space)
    if (value := evaluate(ast.Expression(last.value), name, space)) is None:
        return []
    space["_"] = value
    return [repr(value)[:_KEPT], str(value)[:_KEPT]]


def run_tests(source: str, space: dict[str, Any]) -> None:
    tree = ast.fix_missing_locations(StrictEquality().visit(ast.parse(source, TESTS)))
    space["__discerned__"] = discerned
    if "unittest" in source:
        import unittest

        vars(unittest)["main"] = lambda *_, **__: None  # it would exit; its cases are run below
    evaluate(tree, TESTS, space)
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test"):
            if not node.args.args:
                space[node.name]()
        elif isinstance(node, ast.ClassDef):
            run_class(space[node.name])


def run_class(kind: Any) -> None:
    import unittest

    if issubclass(kind, unittest.TestCase):
        unittest.defaultTestLoader.loadTestsFromTestCase(kind).debug()
    elif kind.__name__.startswith("Test"):
        for name in (name for name in vars(kind) if name.startswith("test")):
            getattr(kind(), name)()


def lack_behind(error: BaseException | None) -> str:
    for _ in range(10):
        if error is None:
            break
        for lack, kinds in _LACKS.items():
            if isinstance(error, kinds):
                return lack
        if isinstance(error, OSError | RuntimeError | ImportError):
            for words, lack in _LACKS_BY_MESSAGE.items():
                if words in str(error):
                    return lack
        error = error.__cause__ or error.__context__
    return ""


def described(error: BaseException) -> dict[str, Any]:
    frames = [(f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)]
    ours = [frame for frame in frames if frame[0].startswith(("<cell", TESTS))]
    try:
        message = str(error)[:500]
    except Exception:
        message = ""
    return {
        "kind": type(error).__name__[:100],
        "message": message,
        "frames": ours[:10] + ours[10:][-10:],
        "lack": lack_behind(error),
        "name": str(getattr(error, "name", None) or "")[:100],
    }


def serve() -> None:
    requests, answers = os.fdopen(os.dup(0), "rb"), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.memfd_create("errors"), 2)
    output = Output(io.FileIO(1, "w", closefd=False), "utf-8", "replace", write_through=True)
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    sys.argv, process, write, encode = ["solution.py"], os.getpid(), os.write, json.JSONEncoder()
    random.seed(0)
    while line := requests.readline():
        request, answer = json.loads(line), dict[str, Any]()
        output.name_of_cell, output.printed = request["name"], dict.fromkeys(request["watch"], "")
        sys.stdout, start = output, os.lseek(2, 0, os.SEEK_CUR)
        try:
            if request["name"] == TESTS:
                run_tests(request["source"], vars(module))
            else:
                shows = request["shows_value"]
                answer["values"] = run_cell(request["source"], request["name"], vars(module), shows)
        except BaseException as error:
            answer["error"] = described(error)
        if os.getpid() != process:  # a fork must not answer too
            os._exit(0)
        answer["printed"] = output.printed
        answer["warnings"] = os.pread(2, _KEPT, start).decode(errors="replace")
        word = request["word"]
        write(answers, f"{word}{encode.encode(answer)}{word}.".encode())


if __name__ == "__main__":
    serve()
