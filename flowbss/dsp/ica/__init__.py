"""Instantaneous mixtures."""
