"""Where a problem's traces part, and which of their pairs are kept. Training uses these too."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")


def forks(
    traces: Iterable[_Item], texts_of: Callable[[_Item], Iterable[str]]
) -> Iterator[tuple[int, list[list[_Item]]]]:
    """Each place where different steps follow the same steps.

    It is given as the index of the step that differs, and the traces along each branch.
    """
    nodes: dict[tuple[int, str], int] = {}
    branches: dict[tuple[int, int], dict[str, list[_Item]]] = defaultdict(dict)
    for trace in traces:
        node = -1
        for index, text in enumerate(texts_of(trace)):
            branches[node, index].setdefault(text, []).append(trace)
            node = nodes.setdefault((node, text), len(nodes))
    for (_, index), siblings in branches.items():
        if len(siblings) > 1:
            yield index, list(siblings.values())


def at_most(count: int, items: Sequence[_Item], *, seed: int, problem_key: str) -> list[_Item]:
    """A sample that no other problem has a say in."""
    return random.Random(f"{seed}/{problem_key}").sample(items, min(len(items), count))
