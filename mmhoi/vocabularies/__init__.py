"""The class tables of public datasets."""
