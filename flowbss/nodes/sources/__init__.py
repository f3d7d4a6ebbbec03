"""Simulated sources, and files."""
