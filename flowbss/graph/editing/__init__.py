"""Edits to the text of a graph file that keep its comments and formatting."""
