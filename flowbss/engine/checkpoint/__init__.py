"""Checkpoints: a run's learned state, and the graph that it belongs to."""
