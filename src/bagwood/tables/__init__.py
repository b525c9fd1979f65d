"""Files and frames to a schema and arrays: features, targets, weights and groups."""
