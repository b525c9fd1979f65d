"""The other models."""
