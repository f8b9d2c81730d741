"""Rows in and out of JSON, tables, Parquet and plain text, whatever their columns mean."""
