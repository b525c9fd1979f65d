"""AdaBoost. Start at `algorithm.py`."""
