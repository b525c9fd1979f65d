"""Impute missing values with forests."""
