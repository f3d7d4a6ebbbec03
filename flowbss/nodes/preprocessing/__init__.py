"""Filtering and outlier removal before a separator."""
