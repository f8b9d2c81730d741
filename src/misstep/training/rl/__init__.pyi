from .config import (
    RecipeConfig as RecipeConfig,
    RLConfig as RLConfig,
    spelt_as_keys as spelt_as_keys,
)
from .job import (
    UNSCORED as UNSCORED,
    RLJob as RLJob,
    RLRecipe as RLRecipe,
    RunFolder as RunFolder,
    problems_of_update as problems_of_update,
)
