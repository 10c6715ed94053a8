"""What only videos need: decoding, live sources, cuts, tracks and episodes. Free of PyTorch."""
