"""Whatever judges steps: checks, PRMs, judges, rubrics, rules and gold traces, and combinations.

`kinds` lists them. `specs` turns a user's settings into a config tree, which `loaded` builds.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
