"""Threads, the compile decorators and their cache, vector lanes, and progress."""
