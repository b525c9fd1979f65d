"""Random forests, extra trees and quantile forests. Start at `random_forest.py`."""
