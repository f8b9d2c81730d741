"""Labels from people: the store that keeps them, the items that go into it, and its export."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
