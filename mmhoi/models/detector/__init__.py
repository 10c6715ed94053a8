"""The frozen MMDetection detector: its weights, its boxes and one feature for each."""
