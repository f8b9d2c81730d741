"""Whatever judges steps: checks, PRMs, judges, rubrics, rules and gold traces, and combinations.

`kinds` lists them. `specs` turns a user's settings into a config tree, which `loaded` builds.
"""
