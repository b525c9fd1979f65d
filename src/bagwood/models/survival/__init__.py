"""Random survival forests."""
