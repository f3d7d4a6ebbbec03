"""Diagrams, plots, the report and terminal output."""
