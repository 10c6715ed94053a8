"""Teaching a model new names from a few examples."""
