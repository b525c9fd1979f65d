"""Estimate a model's error: out of bag, by cross-validation, or on later rows."""
