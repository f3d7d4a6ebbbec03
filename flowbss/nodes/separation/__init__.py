"""Separators that are fitted to a recording or to a window of it."""
