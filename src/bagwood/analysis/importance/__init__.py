"""Feature importance on out-of-bag rows."""
