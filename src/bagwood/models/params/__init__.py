"""Check the estimators' arguments, and turn them into the numbers of one fit."""
