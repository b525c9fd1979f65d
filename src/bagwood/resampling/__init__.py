"""The statistical bootstrap. Start at `bootstrap.py`."""
