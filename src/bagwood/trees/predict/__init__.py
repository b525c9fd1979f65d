"""Send rows down trees, and combine the leaves that they reach."""
