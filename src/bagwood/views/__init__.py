"""Arrays and labels to a text table, notebook HTML or a chart."""
