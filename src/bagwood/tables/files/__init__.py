"""From a file to a typed frame, and from predictions back to a file.

A training file goes through these steps, which `typed_file` and `dataset` call in order:

1. `read` opens any format as cells of text under the columns' names.
2. `infer` decides what each column holds, and `parse` converts its cells.
3. `summary_rows` finds totals and other rows that are not data.
4. `infer` chooses the task, and the columns to drop.

`with_schema` reads a later file by a model's schema, and infers no column's kind.
"""
