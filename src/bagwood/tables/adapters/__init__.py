"""One `Source` for each library that a table may come from. `tables.sources` picks among them."""
