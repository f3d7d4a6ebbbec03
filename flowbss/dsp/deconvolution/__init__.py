"""Blind inverses for white sources, fitted to a recording."""
