"""Scored traces and searches as a page, for a browser or a notebook."""
