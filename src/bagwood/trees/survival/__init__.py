"""Times to an event: their order, the hazards in a forest's leaves, its curves, and Harrell's C."""
