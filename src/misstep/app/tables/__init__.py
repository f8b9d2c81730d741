"""Each job's result for people: tables for terminals and notebooks, and the data of pages."""
