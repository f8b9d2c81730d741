"""Rows in and out of JSON, tables, Parquet and plain text, whatever their columns mean."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
