"""Random forests, extra trees and quantile forests. Start at `base.py`."""
