"""Adaptive filters and their state estimators."""
