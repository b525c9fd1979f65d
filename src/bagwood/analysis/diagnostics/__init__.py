"""Find the reasons to distrust an error."""
