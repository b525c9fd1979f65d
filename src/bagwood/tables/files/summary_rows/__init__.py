"""Find the totals and other summary rows among a file's rows."""
