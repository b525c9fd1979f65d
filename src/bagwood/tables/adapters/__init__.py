"""One `Source` for each library that a table may come from. `tables.sources` picks among them.

These readers are written by hand, and not on Narwhals, because every prediction goes through them.
A prediction for one row takes 40 to 160 µs in all, so each reader uses its library's quickest calls and
knows a header that it has seen before. Edits are not on that path, so `tables.edit` uses Narwhals.
"""
