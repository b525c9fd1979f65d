"""Grow CART trees. Start at `grower.py`."""
