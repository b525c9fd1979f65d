"""Replace values by their ranks, once for all the trees of a fit."""
