import numpy as np
import pandas as pd

import bagwood


def test_export_text_speaks_in_the_tables_own_words():
    frame = pd.DataFrame(
        {
            "colour": ["red", "red", "red", "blue", "\x1b[2J"],
            "when": pd.to_datetime(["2024-01-01", "2024-01-01", "2024-01-03", "2024-01-01", "2024-01-01"]),
        }
    )
    tree = bagwood.DecisionTreeClassifier(random_state=0).fit(frame, ["b", "b", "c", "a", "a"])
    assert tree.export_text() == (
        "|--- colour in {red} or missing\n"
        "|   |--- when <= 2024-01-02 or missing\n"
        "|   |   |--- class: b\n"
        "|   |--- when > 2024-01-02\n"
        "|   |   |--- class: c\n"
        "|--- colour in {\\x1b[2J, blue}\n"
        "|   |--- class: a\n"
    )
    assert tree.export_text(max_depth=1).splitlines()[1] == "|   |--- ..."


def test_export_text_of_missing_values_and_numbers():
    tree = bagwood.DecisionTreeRegressor().fit([[1.0], [2.0], [np.nan]], [0.5, 0.5, 9])
    assert (
        tree.export_text()
        == "|--- x0 is present\n|   |--- value: 0.5\n|--- x0 is missing\n|   |--- value: 9\n"
    )
