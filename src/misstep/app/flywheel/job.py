"""A flywheel from its recipe. Whatever can be refused without torch is, before it is imported."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from misstep.app.flywheel import problems
from misstep.app.flywheel.folder import Folder, read_json, write_json
from misstep.app.flywheel.listener import Listener
from misstep.app.flywheel.metrics import measure_round, stored_decision
from misstep.app.flywheel.recipe import read_flywheel
from misstep.app.flywheel.round_models import RoundModels
from misstep.app.flywheel.stages import Stages
from misstep.app.tables.flywheel import table_lines
from misstep.data.outputs import atomic_write
from misstep.data.records import without_notices
from misstep.data.runner.paths import digest
from misstep.models.checkpoint import require_extra


@dataclass(frozen=True, slots=True)
class Flywheel:
    cast: RoundModels
    identity: dict[str, Any]

    def run(self, listener: Listener) -> list[str]:
        """Returns the lines of the table. That is stored after every round."""
        cast, folder, stages = self.cast, self.cast.folder, Stages(self.cast, listener)
        held_out, rounds, lines = len(cast.problems.held_out), [], []
        with folder.claimed(self.identity), without_notices():
            stages.prepare_held_out()
            for number in range(cast.recipe.flywheel.rounds + 1):
                if number:
                    stages.learn(number)
                with stages.stage(number, "evaluate", folder.figures(number)) as is_due:
                    if is_due:
                        figures = measure_round(number, cast, stages.search, listener.warn)
                        decision = stored_decision(number, cast)
                        figures["decision"] = decision and asdict(decision)
                        write_json(folder.figures(number), figures)
                rounds.append(read_json(folder.figures(number)))
                lines = table_lines(rounds, held_out)
                write_json(folder.results, {"held_out": held_out, "rounds": rounds})
                with atomic_write(folder.table) as file:
                    file.write("".join(f"{line}\n" for line in lines).encode())
        return lines


def prepare(
    path: Path, out: Path, *, resume: bool = False, limit: int | None = None, run_code: bool = False
) -> Flywheel:
    recipe = read_flywheel(path)
    if resume:
        recipe = replace(recipe, rl=recipe.rl.resuming(out / "flywheel.json"))
    plan, settings, folder = recipe.rl, recipe.rl.settings, Folder(out)
    given = problems.load(plan, limit)
    # A folder that began with no validation problems may have trained on any of them.
    if (out / problems.VALIDATION).exists() or not folder.held_out.path.exists():
        given = given.with_validation(settings.seed)
    cast = RoundModels(recipe, given, folder, run_code)
    require_extra("accelerate", "peft")

    from misstep.app.flywheel.preflight import check_stages

    files = check_stages(cast)
    identity = {
        **recipe.deciding(),
        "--limit": limit,
        "--run-code": run_code,
        "content of rl.problems": digest(plan.file(settings.problems)),
        "content of rl.held_out": digest(plan.file(settings.held_out or "")),
        "file of a scorer or policy": [digest(file) for file in files],
    }
    cast.folder.check(identity, recipe.flywheel.rounds, resume=resume)
    return Flywheel(cast, identity)
