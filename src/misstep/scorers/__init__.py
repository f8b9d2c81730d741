"""Whatever judges steps: checks, PRMs, judges, rubrics, rules and gold traces, and combinations.

`kinds` lists them. `specs` turns a user's settings into a config tree, which `loaded` builds.
"""

from misstep.doors import front_door

__getattr__, __dir__, __all__ = front_door(__name__, __file__)
