"""Shortcuts that make the grower faster. `applicability.py` says which fits take each of them."""
