"""Gradient boosting. Start at `algorithm.py` for the rounds, and at `base.py` for a whole fit."""
