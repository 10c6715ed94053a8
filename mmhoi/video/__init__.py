"""The state of a video: keyframes, tracks, motion and episodes. This needs no PyTorch."""
