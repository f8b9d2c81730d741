"""Rewards and advantages for the steps and tokens of scored traces. See docs/reference/credit.md.

`__all__` is public. The other names in `__init__.pyi` serve the packages above this one.
"""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
__all__ = ["Credit", "Method", "Rollout", "Tokens", "token_advantages", "token_steps"]
