"""Forests that choose their own settings."""
