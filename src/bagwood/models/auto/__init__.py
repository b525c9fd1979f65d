"""`AutoClassifier` and `AutoRegressor`: a blend of unlike members, weighted on held-out rows."""
