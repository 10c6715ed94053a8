"""Metrics as NumPy functions; `metrics` wraps them for MMEngine."""
