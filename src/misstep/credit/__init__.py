"""Rewards and advantages for the steps and tokens of scored traces. See docs/reference/credit.md.

`__all__` is public. The other names in `__init__.pyi` serve the packages above this one.
"""

from misstep.doors import front_door

__getattr__, __dir__, _ = front_door(__name__, __file__)
__all__ = ["Credit", "Method", "Rollout", "Tokens", "token_advantages", "token_steps"]
