"""Gradient boosting. Start at `algorithm.py`."""
