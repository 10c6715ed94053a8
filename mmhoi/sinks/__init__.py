"""Everything that a run of `detect` writes. Nothing here knows a model."""
