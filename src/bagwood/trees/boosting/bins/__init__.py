"""A table as bin numbers, laid out for summing histograms. Start at `binning.py`."""
