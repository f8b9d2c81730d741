"""From a model's name and options to a model whose every call is counted and capped."""

from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from misstep.core.budget import Cost, current_meter
from misstep.core.errors import BudgetError, UsageError
from misstep.core.language import Completion, LanguageModel, Prompt, likely_prompt_tokens
from misstep.models.keeping import replies_folder
from misstep.models.language.arrivals import Arriving, arrivals
from misstep.models.language.options import LOCAL_ONLY, REMOTE_ONLY, ModelOptions


def open_model(name: str, options: ModelOptions, folder: Path = Path()) -> LanguageModel:
    """Paths are relative to `folder`. No weights load and nothing is sent before the first call."""
    given = options.model_dump(exclude_defaults=True).keys()
    model: LanguageModel
    identity: object
    if options.url is None:
        if stray := given & REMOTE_ONLY:
            raise UsageError(f"model {name}: {min(stray)} goes with the url of a server")
        from misstep.models.local.model import open_local

        model, identity = open_local(name, options, folder)
    else:
        if stray := given & LOCAL_ONLY:
            raise UsageError(f"model {name}: {min(stray)} is the server's to choose")
        from misstep.models.remote import open_remote

        model, identity = open_remote(name, options, folder)
    model = Metered(model)
    cache = replies_folder() if options.cache is None else folder / Path(options.cache).expanduser()
    if cache is None:
        return model
    from misstep.models.language.cache import CachedModel

    return CachedModel(model, identity, cache)


class Metered(Arriving):
    """Charges the run's meter, and sends no prompt whose longest reply could pass its budget."""

    def __init__(self, model: LanguageModel) -> None:
        self._model = model

    @property
    def batch_size(self) -> int:
        return self._model.batch_size

    def arrivals(self, prompts: Sequence[Prompt]) -> Iterator[tuple[int, Completion]]:
        meter, waiting = current_meter(), deque(prompts)
        while waiting:
            first, room, batch = len(prompts) - len(waiting), meter.tokens_left, []
            while waiting and (room := room - _most_tokens(waiting[0])) >= 0:
                batch.append(waiting.popleft())
            if not batch:
                raise BudgetError(
                    f"stopped at the --budget of {meter.budget:,} tokens: {meter.spent.tokens:,} "
                    f"are spent, and the next call could take {_most_tokens(waiting[0]):,}"
                )
            for index, completion in arrivals(self._model, batch):
                meter.spent += Cost(1, completion.prompt_tokens, completion.tokens)
                yield first + index, completion


def _most_tokens(prompt: Prompt) -> int:
    return likely_prompt_tokens(prompt) + prompt.max_tokens
