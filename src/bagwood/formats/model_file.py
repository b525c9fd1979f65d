"""Save and load models. The file holds no pickle, so loading it runs no code."""

import os
import pickle
from typing import Any

from bagwood.formats.archive import Archive, write_archive
from bagwood.models.access import restore_fit, state_for_file
from bagwood.models.estimator_json import estimator_from_json, estimator_to_json, is_public_model
from bagwood.models.snapshots import snapshot
from bagwood.models.state import FORMAT_VERSION, State
from bagwood.runtime.atomic_write import replacing
from bagwood.runtime.stored_checks import require


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a file that holds no pickle.

    Parameters
    ----------
    model : estimator
        Any of bagwood's fitted estimators. An ensemble of another library's models raises `TypeError`, and
        can be pickled. An imputer's file holds its training rows.
    path : str or path
        Where to write. If that fails, a file already there is left whole.
    """
    if not is_public_model(model):
        raise TypeError(
            "save takes one of bagwood's own estimators and then a path, but was given a "
            f"{type(model).__name__}. For others, use pickle."
        )
    model = snapshot(model)
    estimator = estimator_to_json(model)
    fit, arrays = state_for_file(model)
    header = {"format": "bagwood", "format_version": FORMAT_VERSION, **estimator, "fit": fit}
    with replacing(path) as file:
        write_archive(file, header, arrays, model.n_jobs)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, in this release or an earlier one. No code in the file is run.

    Parameters
    ----------
    path : str or path
        The model file.

    Returns
    -------
    estimator
        The fitted model, with the same predictions to the bit.

    Raises
    ------
    ValueError
        If the file is damaged, or is of a newer format.
    """
    with open(path, "rb") as file:
        if file.peek(1).startswith(pickle.PROTO):
            raise ValueError(
                f"{os.fspath(path)} looks like a pickle, and is not a bagwood model file. If you trust it, "
                "open it with bagwood.load_pickle."
            )
        try:
            archive = Archive(file)
            require(archive.header["format"] == "bagwood", "it is of another format")
            version = archive.header["format_version"]
            require(type(version) is int and version > 0, "it has no format version")
            if version <= FORMAT_VERSION:
                return restore_fit(estimator_from_json(archive.header), State(archive.header["fit"], archive))
        except MemoryError:
            raise
        # Stray bytes can make zipfile, zlib, json and NumPy raise nearly anything.
        except Exception as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise ValueError(
                f"{os.fspath(path)} is damaged, or is not a bagwood model file: {cause}."
            ) from error
    raise ValueError(
        f"{os.fspath(path)} has format version {version}, which is newer than this bagwood reads "
        f"({FORMAT_VERSION}). Upgrade bagwood."
    )
