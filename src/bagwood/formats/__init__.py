"""Models outside the process: the model file, old pickles and export."""
