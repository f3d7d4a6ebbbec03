"""Blind reception of digital signals."""
