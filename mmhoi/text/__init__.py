"""Typed phrases: their grammar, their captions, and the search for them. No PyTorch."""
