"""Monotone constraints: a tree's value may only rise, or only fall, with some features.

A feature's *direction* is 1, -1, or 0 if it is free. Each node has *bounds* on the values of its leaves.

1. A cut on a constrained feature is allowed only if its children's means are in that direction's order, and
   lie within the node's bounds. See `search.py`.
2. Such a split divides the bounds midway between the two means. Any other passes them on whole, and so does
   that of present against missing values, which orders no two values. See `bounds.py`.
3. Once a tree is grown and pruned, each leaf is clipped to its bounds.

The last step alone makes the constraint exact, whatever was rounded in the others. Until then a leaf holds
the plain mean of its rows, so pruning sees the true decreases in impurity.
"""
