"""Checkpoint files: finding, reading and writing them, and checking that they are safe."""
