"""Judges that compare rival traces, where a scorer judges each alone."""
