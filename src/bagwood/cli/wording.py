"""The library's advice names Python's arguments. At the command line it should name options."""

_ADVICE = {
    "Raise n_estimators": "Raise --trees",
    "raise n_estimators": "raise --trees",
    "Set class_weight='balanced', or": "Fit a forest with --set class_weight=balanced, or",
    "give each set of them one group": "give each set of them one value in a column for --groups",
    "it is a leak: drop it": "it is a leak: leave it out with --drop",
    "Test on later rows, or put related rows in groups": (
        "Test on later rows with 'bagwood evaluate', or keep related rows together with --groups"
    ),
    "Use a regressor": "Give --task regression",
    "use a regressor": "give --task regression",
    "Fit it with bootstrap=True and oob_score left on": "Fit it again, without that --set",
    "sample_weight is": "The column of --weights is",
    "sample_weight must": "The column of --weights must",
    "block_length is": "--block-length is",
    "groups and block_length are": "--groups and --block-length are",
    "this PreparedClassifier has no predict_proba. Use voting='hard'": "an SVM gives none. Leave voting out "
    "of --set",
}


def for_the_command(text: str) -> str:
    for in_python, as_options in _ADVICE.items():
        text = text.replace(in_python, as_options)
    return f"--folds {text.removeprefix('cv=')}" if text.startswith("cv=") else text
