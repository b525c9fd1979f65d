"""Gradient boosting's kernels: bins, losses, histograms and a leaf-wise grower that threads share."""
