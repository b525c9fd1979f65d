"""Send rows down trees, and combine the leaves that they reach.

Start at `aggregate.predict_mean`, which is a forest's prediction, and then read `traverse.py`.
"""
