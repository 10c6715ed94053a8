"""Metrics as NumPy functions. `mmhoi.engine.metric` wraps them for MMEngine."""
