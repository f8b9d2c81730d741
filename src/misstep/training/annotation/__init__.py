"""Labels from people: the store that keeps them, the items that go into it, and its export."""

from misstep.doors import front_door

__getattr__, __dir__, __all__ = front_door(__name__, __file__)
