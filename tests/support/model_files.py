"""Alter a saved model, as damage would."""

import io
import json
import zipfile

import numpy as np

import bagwood


def rewrite(path, name, change):
    """Replace the bytes of one of the archive's members by `change` of them."""
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in members.items():
            archive.writestr(member, content)


def rewrite_array(path, name, change):
    def change_bytes(content):
        file = io.BytesIO()
        np.save(file, change(np.load(io.BytesIO(content))))
        return file.getvalue()

    rewrite(path, f"{name}.npy", change_bytes)


def rewrite_header(path, **changes):
    rewrite(path, "header.json", lambda content: json.dumps(json.loads(content) | changes))


def load_with_array(model, folder, name, change):
    """Save a model, replace one of its arrays by `change` of it, and load it."""
    bagwood.save(model, folder / "model")
    rewrite_array(folder / "model", name, change)
    return bagwood.load(folder / "model")


def load_with_header(model, folder, changes, within=None):
    """Save a model, change entries of its header's "fit" or of one dict `within` that, and load it."""

    def change_bytes(content):
        header = json.loads(content)
        entries = header["fit"] if within is None else header["fit"][within]
        entries.update(changes)
        return json.dumps(header)

    bagwood.save(model, folder / "model")
    rewrite(folder / "model", "header.json", change_bytes)
    return bagwood.load(folder / "model")
