import pickle

import pytest

from bagwood.runtime.messages import ArgumentError, ArgumentWarning, argument, message_of, prefixed


def in_brackets(message):
    return message.spelt(lambda one: f"[{one.name}]")


def test_a_message_is_its_python_text():
    assert argument("cv") == "cv"
    assert "Give " + argument("separator", ";") + "." == "Give separator=';'."
    assert argument("header", None) == "header=None"
    assert argument("task", "regression", in_python="a regressor") == "a regressor"


def test_only_the_arguments_are_spelt_anew():
    message = "Column 'cv=5' needs " + argument("cv", 5) + (" or " + argument("groups"))
    assert in_brackets(message) == "Column 'cv=5' needs [cv] or [groups]"


@pytest.mark.parametrize(("kind", "base"), [(ArgumentError, ValueError), (ArgumentWarning, UserWarning)])
def test_an_error_from_another_process_keeps_its_arguments(kind, base):
    error = pickle.loads(pickle.dumps(kind("Raise ", argument("n_estimators"), ".")))
    assert isinstance(error, base)
    assert str(error) == "Raise n_estimators."
    assert in_brackets(message_of(error)) == "Raise [n_estimators]."


def test_a_pickled_message_is_plain_text():
    assert type(pickle.loads(pickle.dumps(argument("cv")))) is str


def test_a_prefix_keeps_the_arguments():
    error = prefixed("In a.csv: ", ArgumentError("give ", argument("sheet")))
    assert in_brackets(message_of(error)) == "In a.csv: give [sheet]"
    assert message_of(prefixed("In a.csv: ", ValueError("it is empty."))) == "In a.csv: it is empty."
