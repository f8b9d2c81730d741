"""Tree-GRPO's advantage (arXiv 2509.21240): z within a leaf's tree plus z over all the leaves.

Each trace is a leaf, and its advantage covers its whole path. Step credit comes about in the loss,
where opposite advantages offset each other on a shared prefix. A tree with one leaf adds 0, where
the released code keeps its raw reward. `training/rl/loop.py` samples the trees.
"""

from collections.abc import Hashable

import numpy as np

from misstep.credit.group import Group, cell, steps_of
from misstep.credit.options import Text
from misstep.credit.signals import Floats, Rewards

TREE_COLUMN = "tree_id"


def tree_grpo(group: Group, rewards: Rewards, *, column: Text | None = None) -> Floats:
    """A tree is the traces with the same value in `column`, or else with the same first step."""
    if column is None and any(TREE_COLUMN in rollout.fields for rollout in group.rollouts):
        column = TREE_COLUMN
    numbers: dict[Hashable, int] = {}
    names = (
        steps_of(rollout)[0].text if column is None else cell(rollout, column, str | int | float)
        for rollout in group.rollouts
    )
    trees = np.array([numbers.setdefault(name, len(numbers)) for name in names])
    totals = group.totals(rewards)
    leaves = totals.z()
    for tree in numbers.values():
        leaves += totals.among(trees == tree).z()
    return leaves[group.owners]
