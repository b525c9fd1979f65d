"""Shortcuts that make the grower faster. Leave them out of a first reading."""
