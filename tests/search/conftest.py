import random
import re
from dataclasses import dataclass, field

import pytest

from misstep import Trace
from misstep.core.trace import Example
from misstep.data.records import SourcedExample
from misstep.data.stored.searches import validated
from misstep.models.policies.function import FunctionPolicy
from misstep.models.policies.loader import OpenPolicy
from misstep.models.scheduler import Scheduler
from misstep.scorers.specs import load_scorer
from misstep.search.config import SearchOptions
from misstep.search.job import Searcher


@dataclass
class Watched:
    """A policy that answers whole batches, and remembers them."""

    inner: FunctionPolicy
    batches: list = field(default_factory=list)
    batch_size: int = 256
    takes_batches: bool = True

    def extend(self, requests):
        self.batches.append(list(requests))
        return self.inner.extend(requests)

    @property
    def requests(self):
        return [request for batch in self.batches for request in batch]


class Searching:
    """Runs searches in this process. `policy` is that of the last."""

    def many(self, function, problems, method, scorer="checks", vs_majority=False, **settings):
        self.policy = Watched(FunctionPolicy(function, "scripted"))
        job = Searcher(
            policy=OpenPolicy(self.policy, {"policy": "scripted"}),
            scorer=None if method == "majority" else load_scorer([scorer]),
            options=SearchOptions(method=method).model_copy(update=settings),
            vs_majority=vs_majority,
        )
        items = [
            SourcedExample(Example(Trace(problem, (), index), answer), f"in:{index}", {})
            for index, (problem, answer) in enumerate(problems)
        ]
        rows = sorted(Scheduler(self.policy, job.score).run(map(job.search, items)), key=by_id)
        for row in rows:
            if "error" not in row:
                validated(row)
        return rows

    def __call__(self, function, method, scorer="checks", problem="p", answer=None, **settings):
        return self.many(function, [(problem, answer)], method, scorer, **settings)[0]


def by_id(row):
    return row["id"]


@pytest.fixture(scope="session")
def search():
    return Searching()


@pytest.fixture(scope="session")
def in_turn():
    """A policy that gives, after each list of steps, its scripted next steps in rotation."""

    def make(script):
        turns = dict.fromkeys(script, 0)

        def policy(problem, steps):
            options = script[key := steps[-1] if steps else ""]
            turns[key] += 1
            return options[(turns[key] - 1) % len(options)]

        return policy

    return make


@pytest.fixture(scope="session")
def looked_up():
    return lambda table: lambda problem, steps: [table.get(step) for step in steps]


@pytest.fixture(scope="session")
def sums():
    """Problems of adding four numbers, and a policy that slips in two steps out of five."""
    chance = random.Random(0)
    lists = [[chance.randint(11, 99) for _ in range(4)] for _ in range(20)]

    def policy(problem, steps):
        numbers = [int(number) for number in re.findall(r"\d+", problem)]
        total = int(steps[-1].split()[-1]) if steps else numbers[0]
        if len(steps) == len(numbers) - 1:
            return rf"The answer is \boxed{{{total}}}."
        added = numbers[len(steps) + 1]
        return f"{total} + {added} = {total + added + 10 * (random.random() < 0.4)}"

    return policy, [(f"Add {', '.join(map(str, each))}.", str(sum(each))) for each in lists]
