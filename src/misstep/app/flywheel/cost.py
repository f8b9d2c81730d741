"""What the rounds that are left would cost in calls to language models."""

import math
from collections.abc import Sequence
from dataclasses import replace

from misstep.app.flywheel.folder import Data
from misstep.app.flywheel.round_models import RoundModels
from misstep.core.budget import Cost
from misstep.core.language import likely_tokens
from misstep.core.trace import Example, Step
from misstep.scorers.loaded import LoadedScorer
from misstep.search.job import SearchJob
from misstep.training.rl.folder import RunFolder
from misstep.training.rl.job import UNSCORED, Job

_PROBLEMS_ESTIMATED = 100


def likely_cost(cast: RoundModels) -> Cost:
    """A stage that has begun counts whole. A local PRM makes no calls, and RL is at its most."""
    recipe, folder, problems = cast.recipe, cast.folder, cast.problems
    flywheel, held_out = recipe.flywheel, problems.held_out
    guided = SearchJob(policy=cast.policy(0), recipe=None, settings=recipe.search)
    steps = _within(guided.likely_steps(), recipe.prompting["max_tokens"])
    first = cast.search(0, 0)
    rl = Job(recipe.rl, UNSCORED, problems.training, [], RunFolder(folder.path), {})

    def labelling(some: Sequence[Example]) -> Cost:
        few = some[:_PROBLEMS_ESTIMATED]
        traces = [replace(one, trace=replace(one.trace, steps=steps)) for one in few]
        each = min(flywheel.traces_per_problem, recipe.search.n)
        return cast.labelling(0, 0).method.likely_cost(traces).times(each * len(some) / len(few))

    def searching_held_out(scorer: LoadedScorer | None) -> Cost:
        return _searching(cast.held_out_search(0, scorer), held_out)

    greedy = _searching(cast.held_out_greedy(0), held_out)
    costs = {
        folder.held_out.search: _searching(cast.held_out_sampling(), held_out),
        folder.held_out.labels: labelling(held_out),
        folder.figures(0): greedy + (searching_held_out(first.recipe) if first.recipe else Cost()),
    }
    trying = _searching(cast.held_out_greedy(0), problems.validation or held_out)
    if validation := problems.validation:
        costs[cast.validation.search] = _searching(cast.held_out_sampling(), validation)
        costs[cast.validation.labels] = labelling(validation) + trying
    taken = problems.of_round(1, flywheel.problems_per_round, 0)
    evaluating = greedy + searching_held_out(None)
    later = _searching(guided, taken), labelling(taken), rl.most_cost() + trying, evaluating
    for number in range(1, flywheel.rounds + 1):
        data = Data(folder.round(number))
        outputs = data.search, data.labels, folder.policy(number), folder.figures(number)
        costs.update(zip(outputs, later, strict=True))
    costs[Data(folder.round(1)).search] = _searching(first, taken)
    return sum((cost for output, cost in costs.items() if not output.exists()), Cost())


def _within(steps: Sequence[Step], tokens: int) -> tuple[Step, ...]:
    """Shortened, if a solution of these steps would be longer than the policy may write."""
    share = tokens / sum(likely_tokens(step.text) for step in steps)
    return tuple(Step(step.text[: math.ceil(share * len(step.text))]) for step in steps)


def _searching(job: SearchJob, problems: Sequence[Example]) -> Cost:
    few = problems[:_PROBLEMS_ESTIMATED]
    return sum((job.likely_cost(one.trace) for one in few), Cost()).times(len(problems) / len(few))
