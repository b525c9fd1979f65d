"""Write a file so that a failure leaves the old one whole."""

import contextlib
import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a temporary file beside `path`, which takes its place only once it is complete."""
    is_special = os.path.exists(path) and not os.path.isfile(path)
    if is_special:
        # A device or a pipe, such as /dev/stdout, must be written to and never replaced.
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    temporary = target.with_name(f".bagwood-{uuid.uuid4().hex}.part")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        # The message should name the user's file. A failed write names none.
        is_out_of_space = error.errno in (errno.ENOSPC, errno.EFBIG)
        if is_out_of_space or error.filename == str(temporary):
            error.filename = os.fspath(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)
