"""Fuzz one of Misstep's parsers with atheris (pip install atheris).

    python fuzz/run.py readers --seconds 600
    python fuzz/run.py readers --replay out/fuzz/readers/finds/*

A run goes on after a find, and keeps the shortest input for each place that failed. It exits with 1
if there was any. Each target is a module in targets/ with `check`, `seeds` and `mutator`.
"""

import argparse
import importlib
import os
import random
import signal
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

TARGETS = ("maths", "splitter", "readers", "replies")
HANG_SECONDS = 10
"""Of processor time, which a busy machine does not use up."""


class Hang(BaseException):
    """No `Exception`, so that the code under test cannot catch it."""


def _hang(*_: object) -> NoReturn:
    raise Hang(f"over {HANG_SECONDS} seconds")


class Session:
    def __init__(self, check: Callable[[bytes], object], folder: Path, seconds: float) -> None:
        self._check, self._folder, self._seconds = check, folder, seconds
        self._start = time.monotonic()
        self._runs, self._slowest = 0, 0.0
        self._finds: dict[str, int] = {}

    def run(self, data: bytes) -> None:
        self._runs += 1
        began = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
        try:
            self._check(data)
        except (Exception, Hang) as error:
            signal.setitimer(signal.ITIMER_PROF, 0)
            self._keep(data, error)
        signal.setitimer(signal.ITIMER_PROF, 0)
        self._slowest = max(self._slowest, time.process_time() - began)
        if time.monotonic() - self._start > self._seconds:
            self._finish()

    def _keep(self, data: bytes, error: BaseException) -> None:
        name = _place_of(error)
        if len(data) < self._finds.get(name, sys.maxsize):
            self._finds[name] = len(data)
            (self._folder / name).write_bytes(data)

    def _finish(self) -> NoReturn:
        spent = f"{time.process_time():.0f} s of processor time, at most {self._slowest:.2f} s each"
        print(f"{self._runs:,} runs in {spent}; {len(self._finds)} finds")
        print(*(self._folder / name for name in self._finds), sep="\n", flush=True)
        os._exit(1 if self._finds else 0)  # libFuzzer never returns, and has its own exit status


def _place_of(error: BaseException) -> str:
    """The innermost line of Misstep or of a target, in the error that began it all."""
    while error.__cause__:
        error = error.__cause__
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if {"misstep", "targets"} & {*Path(frame.filename).parts[-5:]}]
    last = (own or frames)[-1]
    return f"{type(error).__name__}-{Path(last.filename).stem}-{last.lineno}"


def fuzz(name: str, seconds: float, out: Path, corpora: list[str]) -> None:
    import atheris

    corpus, finds = out / name / "corpus", out / name / "finds"
    corpus.mkdir(parents=True, exist_ok=True)
    finds.mkdir(exist_ok=True)
    # Misstep imports much only when it is needed, so the hook stays on throughout.
    with atheris.instrument_imports(include=["misstep"]):
        target = importlib.import_module(f"targets.{name}")
        for number, seed in enumerate([*target.seeds(), *target.borrowed_seeds()]):
            (corpus / f"seed-{number}").write_bytes(seed)
        mutator = target.mutator()

        def mutate(data: bytes, most: int, seed: int) -> bytes:
            chance = random.Random(seed)
            if chance.random() < 0.2:
                return bytes(atheris.Mutate(data, most))
            return bytes(mutator.mutate(data, chance)[:most])

        signal.signal(signal.SIGPROF, _hang)
        flags = [f"-max_len={target.MAX_BYTES}", f"-artifact_prefix={finds}/", "-timeout=600"]
        flags.append("-entropic_scale_per_exec_time=1")  # or long inputs take all the time
        flags.append("-mutate_depth=2")  # after more changes, most inputs are refused at once
        session = Session(target.check, finds, seconds)
        arguments = [sys.argv[0], str(corpus), *corpora, *flags]
        atheris.Setup(arguments, session.run, custom_mutator=mutate)
        atheris.Fuzz()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--out", type=Path, default=Path("out/fuzz"), help="for corpus and finds")
    parser.add_argument("--corpus", action="append", default=[], help="a folder of more seeds")
    parser.add_argument("--replay", type=Path, nargs="+", help="only run these, without atheris")
    given = parser.parse_args()
    if not given.replay:
        fuzz(given.target, given.seconds, given.out, given.corpus)
    for path in given.replay:
        importlib.import_module(f"targets.{given.target}").check(path.read_bytes())


if __name__ == "__main__":
    main()
