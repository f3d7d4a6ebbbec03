"""Scoring of outputs against the true sources."""
