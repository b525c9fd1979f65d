"""Decide what each column of a training file holds, and which columns to drop."""
