"""Selecting, scaling, adding and merging signals."""
