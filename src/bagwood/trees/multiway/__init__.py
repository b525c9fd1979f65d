"""The multiway trees of ID3 and C4.5. Start at `fit.py`, which grows, prunes and finishes one."""
