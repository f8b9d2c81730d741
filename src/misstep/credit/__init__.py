"""Rewards and advantages for the steps and tokens of scored traces. See docs/reference/credit.md.

`__init__.pyi` lists the public names. Each is imported when it is first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
