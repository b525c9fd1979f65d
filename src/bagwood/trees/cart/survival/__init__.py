"""What the grower does otherwise for times to an event, some of which are censored."""
