"""Rows in and out of JSON, tables, Parquet and plain text, whatever their columns mean."""

from misstep.doors import front_door

__getattr__, __dir__, __all__ = front_door(__name__, __file__)
