"""The table that `fit` is given, and what can be told from its rows."""
