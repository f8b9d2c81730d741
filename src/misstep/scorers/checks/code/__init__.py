"""Steps that hold code or a formal proof."""
