"""Compiled kernels: ranking, split search, growing and walking. They see only arrays."""
