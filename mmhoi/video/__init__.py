"""The state of a video: tracks, cached crops and episodes. This needs no PyTorch."""
