"""What is learnt from, and how a later file is matched to it."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bagwood
from bagwood.tables.files.dataset import read_dataset
from bagwood.tables.files.options import FileOptions, Roles
from bagwood.tables.files.read import opening
from bagwood.tables.files.with_schema import FileWithSchema
from bagwood.tables.parse_settings import Reading
from bagwood.workflows.training_file import set_reading

N = 40
NOISE = np.random.default_rng(0).normal(size=N)


@pytest.fixture
def dataset(tmp_path):
    def read(columns, options=None, **roles):
        pl.DataFrame({"x": NOISE, "y": NOISE > 0} | columns).write_csv(tmp_path / "a.csv")
        return read_dataset(tmp_path / "a.csv", Roles(**{"target": "y"} | roles), options)

    return read


@pytest.fixture
def later(tmp_path):
    def read(model, text, **settings):
        (tmp_path / "later.csv").write_text(text, "utf-8")
        return FileWithSchema(tmp_path / "later.csv", model, **settings)

    return read


def saved_model(data, tmp_path):
    model = bagwood.DecisionTreeClassifier().fit(data.features, data.target)
    set_reading(model, data.reading)
    bagwood.save(model, tmp_path / "model")
    return bagwood.load(tmp_path / "model")


def test_numbers_with_one_unit_are_numbers_then_and_later(dataset, later, tmp_path):
    lengths = (40 + 5 * NOISE).round(1).tolist()
    typed = [f"{length} mm" for length in lengths]
    data = dataset(
        {"length": ["NA", *typed[1:]], "mixed": [f"{i % 15} {'kg' if i % 15 else 'lb'}" for i in range(N)]}
    )
    assert data.features["length"].to_list() == [None, *lengths[1:]]
    assert data.features["mixed"].dtype == pl.String
    rows = later(saved_model(data, tmp_path), "x,length,mixed\n1,38.5mm,1 kg\n2,41,2 kg\n").whole()
    assert rows.features["length"].to_list() == [38.5, 41]


def test_useless_columns_are_dropped_with_reasons_and_useful_ones_are_not(dataset):
    columns = {
        "n": np.arange(N)[::-1] + 1,
        "CustomerID": np.arange(N) * 7,
        "email": [f"u{i}@example.org" for i in range(N)],
        "remark": [f"it came {i % 30} days late and was broken" for i in range(N)],
        "same": ["a"] * N,
        "nothing": [None] * N,
        "year": np.arange(N) + 1980,
        "paid": np.arange(N) * 7,
        "flag": ["yes", None] * (N // 2),
    }
    data = dataset(columns)
    assert data.dropped == {
        "n": "a row number",
        "CustomerID": "an identifier",
        "email": "an identifier",
        "remark": "free text",
        "same": "constant",
        "nothing": "empty",
    }
    assert all(any(repr(name) in notice for notice in data.notices) for name in data.dropped)
    chosen = dataset(columns, numeric=["n"], categorical=["year"], drop=["PAID,flag"])
    assert (chosen.features.columns, chosen.categorical) == (["x", "n", "year"], ["year"])


@pytest.mark.parametrize(
    ("values", "given", "task"),
    [
        ([0, 1] * 20, None, "classification"),
        ([1.0, 2.0] * 20, None, "classification"),
        (["a", "b"] * 20, None, "classification"),
        ([0.5, 1.5] * 20, None, "regression"),
        (list(range(20)) * 2, None, "regression"),
        ([0, 1] * 20, "regression", "regression"),
        ([0.5, 1.5] * 20, "classification", "classification"),
    ],
)
def test_the_target_decides_the_task_unless_the_user_does(values, given, task, dataset):
    data = dataset({"y": values}, task=given)
    assert (data.task, data.target.dtype.is_float()) == (task, task == "regression")


def test_weights_and_groups_follow_the_rows_that_have_a_target(dataset):
    data = dataset(
        {"y": [None, 0, 1, 1] * 10, "w": range(N), "g": ["1", "007", "7", "7"] * 10}, weights="w", groups="g"
    )
    assert data.features.columns == ["x"]
    assert (data.weights[:3].to_list(), data.groups[:3].to_list()) == ([1, 2, 3], ["007", "7", "7"])
    assert "Left out 10 rows with no 'y'." in data.notices
    assert dataset({}, target=None).features.columns == ["x", "y"]


@pytest.mark.parametrize(
    ("columns", "roles", "message"),
    [
        ({"y": [1] * N}, {}, "nothing to learn"),
        ({"y": [None] * N}, {}, "has no values"),
        ({"y": ["a", "b"] * 20}, {"task": "regression"}, "must hold numbers"),
        ({"y": [f"about {i} kg" for i in range(N)]}, {}, "40 different texts"),
        ({"w": [1, -1] * 20}, {"weights": "w"}, "'w' gives the weights.*first in row 3"),
        ({"g": [1, None] * 20}, {"groups": "g"}, "'g' gives the groups"),
        ({}, {"drop": ["y"]}, "both target and drop"),
        ({}, {"drop": ["x"]}, "No column is left"),
    ],
)
def test_what_cannot_be_fitted_is_explained(columns, roles, message, dataset):
    with pytest.raises(ValueError, match=message):
        dataset(columns, **roles)


@pytest.mark.parametrize("code", [-200, -999, 9999])
def test_a_code_for_missing_is_pointed_out(code, dataset):
    columns = {
        "level": np.where(np.arange(N) % 9, 20 + NOISE, code),
        "score": np.minimum(99, 90 + np.arange(N)),
    }
    (warning,) = dataset(columns).warnings
    assert f"in 'level', and may be a code for missing. If so, add na=['{code}']." in warning
    assert not dataset(columns, FileOptions(na=[str(code)])).warnings


def test_a_later_file_is_read_by_the_schema_and_not_by_guessing(dataset, later, tmp_path):
    columns = {
        "country": ["NA", "ZA"] * 20,
        "code": ["007", "7"] * 20,
        "day": ["01/31/2024", "01/02/2024"] * 20,
        "size": ["1,5", "2"] * 20,
    }
    data = dataset(columns, FileOptions(na=["-1"]))
    model = saved_model(data, tmp_path)
    assert model.schema_.reading == data.reading
    header = "Size ,day,code,country,x\n"
    assert later(model, header + '"1,234",03/04/2024,7,NA,\n').whole()[0].rows() == [
        (None, "NA", "7", data.features["day"].cast(pl.Datetime).dt.offset_by("33d")[0], 1.234)
    ]
    # A file that shows other habits is believed.
    other = later(model, header + '"1,234.5",31/01/2024,07,za,-1\n"1,234",03/04/2024,,,NA\n')
    features = other.whole().features
    assert features["size"].to_list() == [1234.5, 1234]
    assert features["day"].dt.date()[1] == date(2024, 4, 3)
    assert (features["country"][0], features["x"].null_count(), other.unseen) == ("ZA", 2, {"code": 1})


def test_a_later_date_may_be_a_spreadsheets_count_of_days(dataset, later, tmp_path):
    model = saved_model(dataset({"x": ["2024-01-31", "2024-02-01"] * 20}), tmp_path)
    assert later(model, "x\n45188\n").whole()[0]["x"].dt.date()[0] == date(2023, 9, 19)


def test_a_short_later_file_is_in_unicode_or_the_encoding_of_training(tmp_path):
    text = "x,y\n" + "是,1\n否,0\n" * 30
    (tmp_path / "a.csv").write_text(text, "gbk")
    model = saved_model(read_dataset(tmp_path / "a.csv", Roles("y"), FileOptions(encoding="gbk")), tmp_path)
    for encoding in "gbk", "utf-8", "utf-16":
        (tmp_path / "b.csv").write_text("x\n否\n", encoding)
        assert FileWithSchema(tmp_path / "b.csv", model).whole()[0].rows() == [("否",)]


def test_a_word_among_later_numbers_is_an_error_unless_training_had_some(dataset, later, tmp_path):
    with pytest.raises(
        ValueError, match=r"row 3 holds 'unknown'. If that means missing, add na=\['unknown'\]"
    ):
        later(saved_model(dataset({}), tmp_path), "x\n1\nunknown\n").whole()
    file = later(saved_model(dataset({"x": ["lost", *map(str, NOISE[1:])]}), tmp_path), "x\n1\nunknown\n")
    assert file.whole()[0]["x"].to_list() == [1, None]
    assert "'unknown' in row 3" in file.notes.warnings[0]


def test_a_later_target_is_spelt_as_the_classes_are(dataset, later, tmp_path):
    for classes, cells, expected in [
        (["yes", "no"], ["YES", "", "maybe"], ["yes", "maybe"]),
        ([1, 2], ["2.0", "NA", "3"], [2, 3]),
        ([True, False], ["TRUE", "", "false"], [True, False]),
    ]:
        model = saved_model(dataset({"y": classes * 20}), tmp_path)
        features, target, *_ = later(
            model, "x,y\n" + "".join(f"1,{cell}\n" for cell in cells), target=True
        ).whole()
        assert (features.height, target.to_list()) == (2, expected)


def test_a_model_fitted_in_python_reads_a_file_as_it_read_its_frame(later):
    frame = pd.DataFrame(
        {
            "grade": pd.Categorical([1, 2, 3, 4] * 10),
            "rate": pd.Categorical([0.5, 1.0] * 20),
            "ok": NOISE > 1,
            "when": pd.date_range("2024-01-01", periods=N, freq="7h"),
            " *": ["a", "A", "None", "007"] * 10,
        }
    )
    model = bagwood.DecisionTreeRegressor().fit(frame, NOISE)
    file = later(model, frame.to_csv())
    assert np.array_equal(model.predict(file.whole()[0]), model.predict(frame))
    assert not file.unseen


def test_a_model_without_names_matches_by_position(later):
    model = bagwood.DecisionTreeRegressor().fit(np.c_[NOISE, NOISE], NOISE)
    assert later(model, "id,a,b\n9,1,2\n", keep=["id"]).whole()[0].rows() == [(1, 2)]
    with pytest.raises(ValueError, match="header=False"):
        later(model, "0.3,0.1\n1,2\n")
    with pytest.raises(ValueError, match="2 features, but"):
        later(model, "id,a,b\n9,1,2\n")


@pytest.mark.parametrize(
    "damage", [{"na": "NA"}, {"separator": "ab"}, {"spellings": {"x": {"decimal": "]"}}}]
)
def test_a_damaged_record_is_refused(damage):
    with pytest.raises(ValueError, match="record of how"):
        Reading.from_json(Reading().to_json() | damage)


@pytest.mark.parametrize("block", [1, 9, 1 << 21])
@pytest.mark.parametrize("second", ["2,b", '2, "b"'], ids=["regular", "irregular"])
def test_a_later_row_of_empty_cells_keeps_its_place(block, second, dataset, later, tmp_path, monkeypatch):
    model = saved_model(dataset({"c": ["a", "b"] * 20}), tmp_path)
    monkeypatch.setattr(opening, "_CHARACTERS_IN_A_BLOCK", block)
    text = f'x,c\n,\n1,a\n\n"",""\n , \n{second}\n  \n,\n3,a\n' + ",\n" * 20
    missing = (None, None)
    assert later(model, text).whole().features.rows() == [
        missing,
        (1, "a"),
        missing,
        missing,
        (2, "b"),
        missing,
        (3, "a"),
    ]
    list(file := later(model, text))
    assert "Kept 4 rows of empty cells, read as missing." in file.notes.notices
    assert later(model, "x,c\n,\n\n").whole().features.rows() == [missing]


def test_a_later_header_may_be_typed_as_words(dataset, later, tmp_path):
    model = saved_model(dataset({"body_mass_g": NOISE}), tmp_path)
    assert later(model, "Body Mass G,X\n1,2\n").whole().features.rows(named=True) == [
        {"x": 2, "body_mass_g": 1}
    ]


def test_a_stored_index_is_no_feature_and_128_bit_numbers_are(tmp_path):
    frame = pl.DataFrame({"big": np.arange(N) % 7, "__index_level_0__": np.arange(N) * 3, "y": NOISE})
    frame.cast({"big": pl.Int128}).write_parquet(path := tmp_path / "table.parquet")
    assert read_dataset(path, Roles("y")).dropped == {"__index_level_0__": "a frame's index"}
