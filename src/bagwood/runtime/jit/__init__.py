"""Compile kernels with Numba, cache them, and give them vector instructions."""
