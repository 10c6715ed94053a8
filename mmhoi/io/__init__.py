"""Reading and writing images and videos, and the rule for what may be overwritten."""
