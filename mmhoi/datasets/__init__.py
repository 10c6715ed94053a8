"""Annotation layouts, splits, datasets and transforms."""
