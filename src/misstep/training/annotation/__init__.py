"""Labels from people: the store that keeps them, the items that go into it, and its export."""
