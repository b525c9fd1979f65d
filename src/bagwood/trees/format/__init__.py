"""The binary tree format. Only these modules know its bits."""
