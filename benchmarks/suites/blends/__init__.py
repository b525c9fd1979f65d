"""`AutoClassifier` and `AutoRegressor`."""
