"""The analysis of a fitted model, and the bootstrap."""
