"""The multiway trees of ID3 and C4.5: growing, pruning, their format and their walk."""
