"""Scorers that are made of others: vetoes, ensembles, escalation and calibration."""
