"""The library's advice names Python's arguments. At the command line it should name options.

The tests bring up each phrase through a command, so they fail if the library comes to word it otherwise.
"""

import re

ADVICE = {
    "Raise n_estimators": "Raise --trees",
    "Set class_weight='balanced', or": "Fit a forest with --set class_weight=balanced, or",
    "give each set of them one group": "give each set of them one value in a column for --groups",
    "it is a leak: drop it": "it is a leak: leave it out with --drop",
    "Test on later rows, or put related rows in groups": (
        "Test on later rows with 'bagwood evaluate', or keep related rows together with --groups"
    ),
    "use a regressor": "give --task regression",
    "Fit it with bootstrap=True and oob_score left on": "Fit it again, without that --set",
    "Every sample_weight is": "Every value in the column of --weights is",
    "block_length is": "--block-length is",
    "groups and block_length are": "--groups and --block-length are",
    "this PreparedClassifier has no predict_proba. Use voting='hard'": "an SVM gives none. Leave voting out "
    "of --set",
    "cv=": "--folds ",
}


def for_the_command(text: str) -> str:
    """A phrase is left alone inside a word or after a quote, where it is the user's own text."""
    for in_python, as_options in ADVICE.items():
        text = re.sub(rf"(?<![\w'\"]){re.escape(in_python)}", as_options, text)
    return text
