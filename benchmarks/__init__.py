"""Timings and losses beside other libraries. Run `python -m benchmarks --help`."""
