from bagwood.views.tabular import text_table


def test_columns_line_up_after_wide_letters_and_combining_marks():
    table = text_table({"name": ["e\u0301te\u0301", "\u6771\u4eac", "a"], "n": [1, 22, 333]})
    assert table.splitlines() == ["name    n", "e\u0301te\u0301     1", "\u6771\u4eac   22", "a     333"]
