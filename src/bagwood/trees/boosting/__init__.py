"""Gradient boosting's kernels. Start at `scheduler.py` for a round, and at `grower.py` for a tree."""
