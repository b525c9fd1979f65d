"""From the file that a person has to a typed frame, and from predictions back to a file.

`opening` gives cells of text under names, `guessing` finds what each column holds, `totals` finds the rows
that are not data, and `dataset` chooses what to learn from. `later` reads a file by a model's schema instead
of guessing.
"""
