"""Estimators of other libraries as members of an ensemble."""
