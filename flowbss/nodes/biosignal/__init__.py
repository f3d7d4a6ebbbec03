"""Cleaning of EEG and ECG."""
