"""Measuring a scorer: metrics, comparison, calibration, audit, watch and agreement."""
