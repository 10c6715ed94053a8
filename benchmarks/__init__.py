"""The measurements behind docs/results.md. Run them with tools/benchmark.py."""
