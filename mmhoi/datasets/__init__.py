"""Datasets, their splits and their transforms."""
