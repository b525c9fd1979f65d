"""Arrays and labels to text."""
